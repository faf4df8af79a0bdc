"""The summed loss and gradient at one point, kept current as rows come and go."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from unlearnd.learning.arrays import Array, Matrix
from unlearnd.learning.losses import Loss
from unlearnd.learning.objective import Objective

ULP = 2.0**-52
_BLOCK_ROWS = 1024  # few enough to stay in the cache while all their terms are computed


class Expansion:
    """Σℓ and Σ∇ℓ at `point`. Making one takes a pass over the rows."""

    def __init__(self, objective: Objective, point: Array) -> None:
        self.point = point
        self._loss, self._l2 = objective.loss, objective.l2
        self._count = 0
        self._loss_sum = 0.0
        self._gradient_sum = np.zeros(point.shape)
        self._rounding = 0.0  # the error of a sum whose terms are at most 1
        self.absorb(objective.X, objective.y, +1, objective.size)

    def absorb(self, X: Matrix, y: Array, sign: int, size: float) -> None:
        """Add rows to the sums (+1) or take them out (−1). F then divides by `size`."""
        for block, labels in blocks(X, y):
            scores = (self.point @ block.T).T  # laid out by class, which softmax sums faster
            self._loss_sum += sign * float(self._loss.value(scores, labels).sum())
            self._gradient_sum += sign * (self._loss.slope(scores, labels).T @ block)
            self._rounding += rounding_growth(self._count, len(labels))
            self._count += sign * len(labels)

        length = float(np.linalg.norm(self.point))
        self.value = self._loss_sum / size + self._l2 / 2 * length * length
        self.gradient = self._gradient_sum / size + self._l2 * self.point
        # F is λ-strongly convex, so ‖point − θ*‖ ≤ ‖∇F‖/λ, give or take what rounding hides.
        self.resolution = self._rounding * term_size(self._loss, length) / (size * self._l2)
        self.distance = float(np.linalg.norm(self.gradient)) / self._l2 + self.resolution
        if math.isnan(self.distance):
            self.distance = math.inf


def blocks(X: Matrix, y: Array) -> Iterator[tuple[Matrix, Array]]:
    step = max(len(y), 1) if sparse.issparse(X) else _BLOCK_ROWS  # a sparse slice is a copy
    for start in range(0, len(y), step):
        yield X if step >= len(y) else X[start : start + step], y[start : start + step]


def rounding_growth(held: int, terms: int) -> float:
    """The error of summing `terms` numbers of size 1, and of adding that to a sum of `held`."""
    return ULP * (terms * math.sqrt(terms) + held)


def term_size(loss: Loss, length: float) -> float:
    """A bound on a row's gradient at a point this long, plus the pull of its rounded score."""
    return loss.lipschitz(length) + loss.smoothness * length
