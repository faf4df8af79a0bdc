"""A quadratic model of F, which moves θ and certifies it in O(d²) for each event."""

import math

import numpy as np
from scipy.linalg.blas import daxpy, ddot, dsymv, dsyr

from unlearnd.learning.arrays import Array, Matrix
from unlearnd.learning.certificate import distance_bound
from unlearnd.learning.expansion import ULP, Expansion
from unlearnd.learning.losses import ScalarLoss
from unlearnd.learning.objective import Objective
from unlearnd.learning.preconditioners import regularised_inverse


class Anchor(Expansion):
    """Adds H = Σ∇²ℓ to the sums at the point a, and holds θ = a + D.

    BLAS is called directly, on flat vectors and in place, because numpy's overhead would be most
    of an event's time. It reads and writes only the upper triangles of the matrices.
    """

    def __init__(self, objective: Objective, point: Array) -> None:
        self._flat_point = point.ravel()
        self._hessian_sum = np.zeros((point.size, point.size), order="F")
        self._offset = np.zeros(point.size)  # D
        self._residual = np.zeros(point.size)  # about n·r; `_check` makes it exact
        super().__init__(objective, point)
        self._flat_gradient = self.gradient_sum.ravel()
        self._invert()

    @property
    def theta(self) -> Array:
        return self.point + self._offset.reshape(self.point.shape)

    @property
    def reach(self) -> float:
        """τ: the Hessians at a and at θ are within a factor of e^τ."""
        return self.loss.concordance * math.sqrt(ddot(self._offset, self._offset))

    def absorb(self, X: Matrix, y: Array, sign: int) -> None:
        if len(y) != 1 or not self.count or not isinstance(self.loss, ScalarLoss):
            super().absorb(X, y, sign)
            return
        x, width = X[0], len(self._offset)
        slope, curvature = self.loss.derivatives(ddot(x, self._flat_point), y.item())
        daxpy(x, self._flat_gradient, width, sign * slope)
        dsyr(sign * curvature, x, 0, 1, 0, width, self._hessian_sum, True)
        daxpy(x, self._residual, width, sign * (slope + curvature * ddot(x, self._offset)))
        self.rounding += ULP * (self.count + 1)
        self.count += sign

    def _absorb_block(self, X: Matrix, y: Array, scores: Array, sign: int) -> None:
        self.gradient_sum += sign * (self.loss.slope(scores, y).T @ X)
        self._hessian_sum += sign * self.loss.hessian(X, self.loss.curvature(scores, y)).T

    def settle(self, tolerance: float) -> float:
        """Move θ towards the model's minimum, and bound its distance from θ*.

        The bound holds only if it is below the tolerance.
        """
        for attempt in range(4):
            if attempt == 2:
                self._invert()
            dsymv(
                -1 / self.size,
                self._inverse,
                self._residual,
                1.0,
                self._offset,
                0,
                1,
                0,
                1,
                0,
                True,
            )
            if (bound := self._check(tolerance)) < tolerance:
                break
        return bound

    def _invert(self) -> None:
        upper = np.triu(self._hessian_sum) / self.size
        self._inverse = np.asfortranarray(regularised_inverse(upper + np.triu(upper, 1).T, self.l2))

    def _check(self, tolerance: float) -> float:
        offset, size, width = self._offset, self.size, len(self._offset)
        self._residual = residual = dsymv(1.0, self._hessian_sum, offset)
        energy = ddot(offset, residual)
        daxpy(self._flat_gradient, residual)
        daxpy(self._flat_point, residual, width, size * self.l2)
        daxpy(offset, residual, width, size * self.l2)
        length = math.sqrt(ddot(offset, offset))
        return distance_bound(
            (math.sqrt(ddot(residual, residual)) + self.rounding * (self.term_size + length))
            / size,
            (max(energy, 0.0) + self.rounding * length * length) / size,
            self.loss.concordance * length,
            self.loss.concordance * tolerance,
            self.l2,
        )
