"""A quadratic model of F, which moves θ and certifies it in O(d²) for each event."""

import numpy as np

from unlearnd.learning import kernels
from unlearnd.learning.arrays import Array, Columns, Matrix
from unlearnd.learning.certificate import RowLimits, distance_bound
from unlearnd.learning.expansion import ULP, blocks, gradient_error
from unlearnd.learning.kernels import ANCHOR, CENTRE, GRADIENT, OFFSET
from unlearnd.learning.losses import ScalarLoss
from unlearnd.learning.objective import Objective
from unlearnd.learning.preconditioners import regularised_inverse
from unlearnd.learning.rows import entries

_MAX_STEPS = 6


class Anchor:
    """H = Σ∇²ℓ at the anchor a, G = Σ∇ℓ at the centre g, and θ = g + D.

    Making one takes a pass over the rows, and puts a, g and θ at the same point.
    """

    def __init__(self, objective: Objective, point: Array, limits: RowLimits | None) -> None:
        self._loss, self._l2, self._limits = objective.loss, objective.l2, limits
        self._shape = point.shape
        self._count = 0
        self._vectors = np.zeros((5, point.size))  # a kernel takes one array faster than five
        self._vectors[ANCHOR] = point.ravel()
        self._hessian_sum = np.zeros((point.size, point.size))
        self._hessian_error = 0.0
        self._centre_on(point.ravel())
        self.absorb(objective.X, objective.y, +1, objective.size)
        self._invert()

    @property
    def theta(self) -> Array:
        return np.asarray(self._vectors[CENTRE] + self._vectors[OFFSET]).reshape(self._shape)

    @property
    def anchor(self) -> Array:
        return self._vectors[ANCHOR, :].reshape(self._shape)

    def recentre(self, objective: Objective) -> None:
        """Sum G anew at θ, and keep H: a quarter of the work of a new anchor."""
        self._centre_on(self.theta.ravel())
        for X, y in blocks(objective.X, objective.y):
            self._absorb_gradients(X, y, +1)
        self._measure()

    def absorb(self, X: Matrix, y: Array, sign: int, size: float) -> None:
        """Add rows to the sums (+1) or take them out (−1). F then divides by `size`."""
        for block, labels in blocks(X, y):
            self._absorb_gradients(block, labels, sign)
            curvature = self._loss.curvature(block @ self.anchor.T, labels)
            self._hessian_sum += sign * self._loss.hessian(block, curvature)
            self._hessian_error += ULP * (self._count + len(labels) ** 1.5)  # terms are ≤ 1
            self._count += sign * len(labels)
        self._size = size
        self._measure()

    def remove_row(
        self, loss: ScalarLoss, values: Array, columns: Columns | None, y: float, size: float
    ) -> None:
        """`absorb` for one deleted row, in a tenth of the time."""
        self._residual = kernels.remove_row(
            loss.code, loss.width, values, columns, y, self._vectors, self._hessian_sum
        )
        error = ULP * (self._count + 1)  # as if every term had the largest size and the same sign
        self._gradient_error += error * self._term_size
        self._hessian_error += error
        self._count -= 1
        self._size = size

    def settle(self, tolerance: float) -> float:
        """Move θ until its bound is below the tolerance, or steps no longer help."""
        allowed = tolerance * self._l2 * self._size
        if self._residual < allowed and (bound := self._bound(tolerance)) < tolerance:
            return bound
        for _ in range(_MAX_STEPS):
            before = self._residual
            kernels.step(self._vectors, self._inverse, self._size)  # a stale inverse will do
            self._measure()
            bound = self._bound(tolerance)
            if bound < tolerance or self._residual < allowed / 20:
                break
            if self._residual > before / 3:
                self._invert()
        return bound

    def _bound(self, tolerance: float) -> float:
        """Since `_measure`, deletions have only lowered DᵀHD, but have changed the n of nλθ."""
        size, length, hessian_error = self._size, self._length, self._hessian_error
        residual = self._residual
        residual += (self._measured_size - size) * self._l2 * (self._centre_length + length)
        residual = (residual + self._gradient_error + hessian_error * length) / size
        energy = (self._energy + hessian_error * length * length) / size
        margin = self._loss.concordance * tolerance
        bound = distance_bound(residual, energy, self.drift, self.reach, margin, self._l2)
        if bound >= tolerance and self._limits and not self._reach_is_sharp:
            self._sharpen_reach(self._limits)
            bound = distance_bound(residual, energy, self.drift, self.reach, margin, self._l2)
        return bound

    def _measure(self) -> None:
        """Compute the lengths of n·r and D, and DᵀHD, from the sums."""
        self._residual, self._length, energy = kernels.measure(
            self._vectors, self._hessian_sum, self._size * self._l2
        )
        self._energy = max(energy, 0.0)
        self._measured_size = self._size
        self.reach: float = self._loss.concordance * self._length
        self._reach_is_sharp = False

    def _sharpen_reach(self, limits: RowLimits) -> None:
        rates = self._loss.reach(self._vectors[OFFSET].reshape(self._shape).T)
        self.reach = min(self.reach, limits.largest_score(rates))
        self._reach_is_sharp = True

    def _centre_on(self, centre: Array) -> None:
        self._vectors[CENTRE] = centre
        self._centre_length = float(np.linalg.norm(centre))
        self._term_size = self._loss.lipschitz(self._centre_length) + 1 + self._centre_length
        self._vectors[GRADIENT] = self._vectors[OFFSET] = 0
        self._gradient_error = 0.0
        self.drift = 0.0  # the largest reach from a to g, over the rows that G has held

    def _absorb_gradients(self, X: Matrix, y: Array, sign: int) -> None:
        loss = self._loss
        if isinstance(loss, ScalarLoss):
            slopes, shifts, total = np.empty(len(y)), np.empty(len(y)), np.zeros(X.shape[1])
            kernels.sum_gradients(
                loss.code, loss.width, *entries(X), y, self._vectors, slopes, shifts, total
            )
        else:  # several scores for each row make matrix products, where BLAS is at its best
            scores = X @ self._vectors[CENTRE].reshape(self._shape).T
            slopes, shifts = loss.slope(scores, y), scores - X @ self.anchor.T
            total = (slopes.T @ X).ravel()
        self.drift = max(float(loss.reach(shifts).max()), self.drift)
        self._vectors[GRADIENT] += sign * total
        self._gradient_error += gradient_error(self._vectors[GRADIENT], slopes, self._centre_length)

    def _invert(self) -> None:
        self._inverse = regularised_inverse(self._hessian_sum / self._size, self._l2)
