"""A quadratic model of F, which moves θ and certifies it in O(d²) for each event.

BLAS is called directly, on flat vectors and in place, since numpy's overhead would be most of an
event's time. Its symmetric routines use only a matrix's upper triangle.
"""

import math

import numpy as np
from scipy.linalg.blas import daxpy, ddot, dsymv, dsyrk

from unlearnd.learning.arrays import Array
from unlearnd.learning.certificate import RowLimits, distance_bound
from unlearnd.learning.expansion import ULP, blocks, gradient_error
from unlearnd.learning.losses import ScalarLoss
from unlearnd.learning.objective import Objective
from unlearnd.learning.preconditioners import regularised_inverse

_MAX_STEPS = 6
_INTO_Y = (0, 1, 0, 1, 0, True)  # dsymv's defaults, then overwrite_y: keywords are slow to parse


class Anchor:
    """H = Σ∇²ℓ at the anchor a, G = Σ∇ℓ at the centre g, and θ = g + D.

    Making one takes a pass over the rows, and puts a, g and θ at the same point.
    """

    def __init__(self, objective: Objective, point: Array, limits: RowLimits | None) -> None:
        self._loss, self._l2, self._limits = objective.loss, objective.l2, limits
        self._shape = point.shape
        self._count = 0
        self._anchor = point.flatten()
        self._hessian_sum = np.zeros((point.size, point.size), order="F")
        self._hessian_error = 0.0
        self._centre_on(self._anchor)
        self.absorb(objective.X, objective.y, +1, objective.size)
        self._invert()

    @property
    def theta(self) -> Array:
        return (self._centre + self._offset).reshape(self._shape)

    @property
    def anchor(self) -> Array:
        return self._anchor.reshape(self._shape)

    def recentre(self, objective: Objective) -> None:
        """Sum G anew at θ, and keep H: a quarter of the work of a new anchor."""
        self._centre_on(self.theta.ravel())
        for X, y in blocks(objective.X, objective.y):
            self._absorb_gradients(X, y, self._scores(X, self._anchor), +1)
        self._measure()

    def absorb(self, X: Array, y: Array, sign: int, size: float) -> None:
        """Add rows to the sums (+1) or take them out (−1). F then divides by `size`."""
        for block, labels in blocks(X, y):
            scores = self._scores(block, self._anchor)
            self._absorb_gradients(block, labels, scores, sign)
            hessian = self._loss.hessian(block, self._loss.curvature(scores, labels))
            self._hessian_sum += sign * hessian.T
            self._hessian_error += ULP * (self._count + len(labels) ** 1.5)  # terms are ≤ 1
            self._count += sign * len(labels)
        self._size = size
        self._measure()

    def remove_row(self, loss: ScalarLoss, x: Array, y: float, size: float) -> None:
        """`absorb` for one deleted row, in a tenth of the time."""
        width = len(x)
        slope, curvature = loss.derivatives(ddot(x, self._centre), ddot(x, self._anchor), y)
        daxpy(x, self._gradient_sum, width, -slope)
        dsyrk(-curvature, x, 1.0, self._hessian_sum, 0, 0, True)  # dsyr would wake up threads
        daxpy(x, self._residual, width, -slope - curvature * ddot(x, self._offset))
        error = ULP * (self._count + 1)  # as if every term had the largest size and the same sign
        self._gradient_error += error * self._term_size
        self._hessian_error += error
        self._count -= 1
        self._size = size

    def settle(self, tolerance: float) -> float:
        """Move θ until its bound is below the tolerance, or steps no longer help."""
        allowed = tolerance * self._l2 * self._size
        residual = math.sqrt(ddot(self._residual, self._residual))
        if residual < allowed and (bound := self._bound(residual, tolerance)) < tolerance:
            return bound
        for _ in range(_MAX_STEPS):
            self._step()
            before, residual = residual, math.sqrt(ddot(self._residual, self._residual))
            bound = self._bound(residual, tolerance)
            if bound < tolerance or residual < allowed / 20:
                break
            if residual > before / 3:
                self._invert()
        return bound

    def _bound(self, residual: float, tolerance: float) -> float:
        """Since `_measure`, deletions have only lowered DᵀHD, but have changed the n of nλθ."""
        size, length, hessian_error = self._size, self._length, self._hessian_error
        residual += (self._measured_size - size) * self._l2 * (self._centre_length + length)
        residual = (residual + self._gradient_error + hessian_error * length) / size
        energy = (self._energy + hessian_error * length * length) / size
        margin = self._loss.concordance * tolerance
        bound = distance_bound(residual, energy, self.drift, self.reach, margin, self._l2)
        if bound >= tolerance and self._limits and not self._reach_is_sharp:
            self._sharpen_reach(self._limits)
            bound = distance_bound(residual, energy, self.drift, self.reach, margin, self._l2)
        return bound

    def _step(self) -> None:
        """D ← D − (H/n + λI)⁻¹r. A stale inverse is good enough, since r is measured again."""
        dsymv(-1 / self._size, self._inverse, self._residual, 1.0, self._offset, *_INTO_Y)
        self._measure()

    def _measure(self) -> None:
        """Compute n·r = G + H·D + nλθ from the sums, and the sizes of D."""
        offset, width, penalty = self._offset, len(self._offset), self._size * self._l2
        self._residual = residual = dsymv(1.0, self._hessian_sum, offset)
        self._energy = max(ddot(offset, residual), 0.0)
        daxpy(self._gradient_sum, residual)
        daxpy(self._centre, residual, width, penalty)
        daxpy(offset, residual, width, penalty)
        self._measured_size = self._size
        self._length = math.sqrt(ddot(offset, offset))
        self.reach: float = self._loss.concordance * self._length
        self._reach_is_sharp = False

    def _sharpen_reach(self, limits: RowLimits) -> None:
        rates = self._loss.reach(self._offset.reshape(self._shape).T)
        self.reach = min(self.reach, limits.largest_score(rates))
        self._reach_is_sharp = True

    def _centre_on(self, centre: Array) -> None:
        self._centre = centre
        self._centre_length = float(np.linalg.norm(centre))
        self._term_size = self._loss.lipschitz(self._centre_length) + 1 + self._centre_length
        self._gradient_sum = np.zeros(centre.size)
        self._gradient_error = 0.0
        self._offset = np.zeros(centre.size)
        self.drift = 0.0  # the largest reach from a to g, over the rows that G has held

    def _absorb_gradients(self, X: Array, y: Array, anchor_scores: Array, sign: int) -> None:
        scores = anchor_scores
        if self._centre is not self._anchor:
            scores = self._scores(X, self._centre)
            self.drift = max(float(self._loss.reach(scores - anchor_scores).max()), self.drift)
        slopes = self._loss.slope(scores, y)
        self._gradient_sum += sign * (slopes.T @ X).ravel()
        self._gradient_error += gradient_error(self._gradient_sum, slopes, self._centre_length)

    def _scores(self, X: Array, point: Array) -> Array:
        return X @ point.reshape(self._shape).T

    def _invert(self) -> None:
        upper = np.triu(self._hessian_sum) / self._size
        hessian = upper + np.triu(upper, 1).T
        self._inverse = np.asfortranarray(regularised_inverse(hessian, self._l2))
