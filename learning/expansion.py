"""The summed loss near one point, kept current as rows come and go."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from unlearnd.learning.arrays import Array, Matrix
from unlearnd.learning.objective import Objective

ULP = 2.0**-52
_BLOCK_ROWS = 2048  # few enough to stay in the cache while all their terms are computed


class Expansion:
    """Σℓ and G = Σ∇ℓ at `point`. Making one takes a pass over the rows."""

    def __init__(self, objective: Objective, point: Array) -> None:
        self.loss = objective.loss
        self.l2 = objective.l2
        self.point = point
        self.count = 0
        self.size = objective.size
        self.loss_sum = 0.0
        self.gradient_sum = np.zeros(point.shape)
        # The rounding error of a sum whose terms are at most 1, and how large G's terms are.
        self.rounding = 0.0
        length = float(np.linalg.norm(point))
        self.term_size = self.loss.lipschitz(length) + self.loss.smoothness * length
        self.absorb(objective.X, objective.y, +1)

    def absorb(self, X: Matrix, y: Array, sign: int) -> None:
        """Add these rows to the sums (+1), or take them out (−1)."""
        for block, labels in _blocks(X, y):
            self._absorb_block(block, labels, block @ self.point.T, sign)
            self.rounding += ULP * (self.count + len(labels) ** 1.5)
            self.count += sign * len(labels)

    def _absorb_block(self, X: Matrix, y: Array, scores: Array, sign: int) -> None:
        self.loss_sum += sign * float(self.loss.value(scores, y).sum())
        self.gradient_sum += sign * (self.loss.slope(scores, y).T @ X)

    @property
    def value(self) -> float:
        """F at the point."""
        return self.loss_sum / self.size + self.l2 / 2 * float(np.vdot(self.point, self.point))

    @property
    def gradient(self) -> Array:
        """∇F at the point."""
        return self.gradient_sum / self.size + self.l2 * self.point

    @property
    def resolution(self) -> float:
        """The distance that rounding may hide. No bound from these sums is smaller."""
        return self.rounding * self.term_size / (self.size * self.l2)

    @property
    def distance(self) -> float:
        """A bound on ‖point − θ*‖: F is λ-strongly convex, so ‖∇F‖/λ is one."""
        distance = float(np.linalg.norm(self.gradient)) / self.l2 + self.resolution
        return distance if math.isfinite(distance) else math.inf


def _blocks(X: Matrix, y: Array) -> Iterator[tuple[Matrix, Array]]:
    if sparse.issparse(X):  # slicing would copy it
        yield X, y
        return
    for start in range(0, len(y), _BLOCK_ROWS):
        yield X[start : start + _BLOCK_ROWS], y[start : start + _BLOCK_ROWS]
