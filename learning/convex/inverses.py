"""The inverse of H + nλI that steps θ. It may be stale or rough: no certificate relies on it."""

import numpy as np
from scipy.linalg.blas import dgemm

from unlearnd.learning.convex import kernels
from unlearnd.learning.convex.arrays import Array, Columns
from unlearnd.learning.convex.preconditioners import regularised_inverse
from unlearnd.learning.convex.products import symmetric_product

_PENDING_TERMS = 64


class Inverse:
    """Stays as it was computed, which suits a matrix that is cheap to invert again."""

    def __init__(self, hessian: Array, penalty: float) -> None:
        self.matrix = regularised_inverse(hessian, penalty)
        self.penalty = penalty

    def follow(self, weight: float, values: Array, columns: Columns | None) -> Array | None:
        """Take note that H gained weight·xxᵀ. Returns the new inverse times x, if it is known."""
        return None

    def step(self, vectors: Array) -> None:
        """D ← D − (H + nλI)⁻¹·nr."""
        kernels.step(vectors, self.matrix, 1.0)


class FollowingInverse(Inverse):
    """Follows each sparse row, by Sherman and Morrison's formula.

    A cell of a cross may hold only a few rows, so one deletion can leave a fixed inverse far off.
    Each row adds a rank-1 term. The terms wait, so that many share one pass over the matrix.
    """

    def __init__(self, hessian: Array, penalty: float) -> None:
        super().__init__(hessian, penalty)
        self._directions = np.zeros((_PENDING_TERMS, len(hessian)))
        self._weights = np.zeros(_PENDING_TERMS)
        self._used = 0

    def follow(self, weight: float, values: Array, columns: Columns | None) -> Array | None:
        if columns is None:  # the rows have turned dense, and the steps will ask for a new inverse
            return None
        directions, weights = self._directions[: self._used], self._weights[: self._used]
        direction = values @ self.matrix[columns]
        direction += (weights * (directions[:, columns] @ values)) @ directions
        denominator = 1 + weight * (direction[columns] @ values)
        if not denominator > 0:  # only by rounding, and the steps will then ask for a new inverse
            return None
        self._directions[self._used], self._weights[self._used] = direction, -weight / denominator
        self._used += 1
        if self._used == _PENDING_TERMS:
            terms = self._directions.T
            self.matrix = dgemm(
                1.0, terms * self._weights, terms, 1.0, self.matrix.T, trans_b=1, overwrite_c=1
            ).T  # in place: a fresh matrix would take as long as the product
            self._used = 0
        return np.asarray(direction / denominator)

    def step(self, vectors: Array) -> None:
        directions, weights = self._directions[: self._used], self._weights[: self._used]
        residual = vectors[kernels.RESIDUAL]
        pending = (weights * (directions @ residual)) @ directions
        vectors[kernels.OFFSET] -= symmetric_product(self.matrix, residual) + pending
