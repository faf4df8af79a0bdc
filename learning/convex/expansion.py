"""The summed loss and gradient at one point, kept current as rows come and go."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from unlearnd.learning.convex.arrays import Array, Matrix
from unlearnd.learning.convex.kernels import BLOCK_ROWS
from unlearnd.learning.convex.objective import Objective
from unlearnd.learning.convex.products import scores_of, summed_gradient
from unlearnd.learning.convex.rounding import SLACK, UNIT, gradient_error, score_depth, score_terms


class Expansion:
    """Σℓ and Σ∇ℓ at `point`. Making one takes a pass over the rows."""

    def __init__(self, objective: Objective, point: Array) -> None:
        self.point = point
        self._loss, self._l2 = objective.loss, objective.l2
        self._loss_sum = 0.0
        self._gradient_sum = np.zeros(point.shape)
        self._gradient_error = 0.0
        self.absorb(objective.X, objective.y, +1, objective.size)

    def absorb(self, X: Matrix, y: Array, sign: int, size: float) -> None:
        """Add rows to the sums (+1) or take them out (−1). F then divides by `size`."""
        length = float(np.linalg.norm(self.point))
        for block, labels in blocks(X, y):
            scores = np.asfortranarray(scores_of(block, self.point))  # softmax sums it faster
            self._loss_sum += sign * self._loss.total(scores, labels)
            slopes = self._loss.slope(scores, labels)
            self._gradient_sum += sign * summed_gradient(block, slopes)
            terms, pull = score_depth(score_terms(block)), float(np.abs(slopes).sum())
            self._gradient_error += gradient_error(self._loss, len(labels), pull, terms, length)
            self._gradient_error += UNIT * float(np.linalg.norm(self._gradient_sum))

        self.value = self._loss_sum / size + self._l2 / 2 * length * length
        self.gradient = self._gradient_sum / size + self._l2 * self.point
        # F is λ-strongly convex, so ‖point − θ*‖ ≤ ‖∇F‖/λ, give or take what rounding hides.
        self.resolution = self._gradient_error / (size * self._l2) + 2 * UNIT * length
        self.distance = SLACK * (float(np.linalg.norm(self.gradient)) / self._l2 + self.resolution)
        if math.isnan(self.distance):
            self.distance = math.inf


def blocks(X: Matrix, y: Array) -> Iterator[tuple[Matrix, Array]]:
    """Dense rows come in blocks that stay in the cache. The kernels divide sparse ones."""
    step = max(len(y), 1) if sparse.issparse(X) else BLOCK_ROWS  # a sparse slice is a copy
    for start in range(0, len(y), step):
        yield X if step >= len(y) else X[start : start + step], y[start : start + step]
