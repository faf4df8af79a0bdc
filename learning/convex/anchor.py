"""A quadratic model of F, which moves θ and certifies it in O(d²) for each event."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from unlearnd.learning.convex import anchor_kernels, kernels
from unlearnd.learning.convex.arrays import Array, Columns, Matrix
from unlearnd.learning.convex.buffers import Slots, appended, filled, moves
from unlearnd.learning.convex.certificate import RowLimits, SeenLimits, distance_bound
from unlearnd.learning.convex.compiling import unchecked
from unlearnd.learning.convex.expansion import blocks
from unlearnd.learning.convex.inverses import FollowingInverse, Inverse
from unlearnd.learning.convex.kernels import CENTRE, GRADIENT, OFFSET, PRODUCT
from unlearnd.learning.convex.losses import ScalarLoss
from unlearnd.learning.convex.objective import Objective
from unlearnd.learning.convex.preconditioners import SMALL_SIDE
from unlearnd.learning.convex.products import entries, scores_of, sparse_gram, symmetric_product
from unlearnd.learning.convex.rounding import (
    UNIT,
    gradient_error,
    hessian_error,
    score_depth,
    score_terms,
)
from unlearnd.learning.convex.rows import DenseRows, RecordId

_MAX_STEPS = 6
_FEW_ROWS = 256  # so many packed rows are added to H one by one, which spares passes over all of H
# How far a row's anchor may stay from a new centre, as a share of D's reach. A dense row's Hessian
# costs more, beside its gradient, than a packed row's.
_PACKED_DRIFT, _DENSE_DRIFT = 0.25, 1.0


def _figure(name: str) -> Any:
    """An attribute that lives in the record which the kernels work on."""
    return property(
        lambda self: self._figures[name].item(),
        lambda self, value: self._figures[name].fill(value),
    )


class Anchor:
    """G = Σ∇ℓ at the centre g, H = Σ∇²ℓ at each row's anchor, and θ = g + D.

    A row's anchor is an earlier centre, of which only the row's score is kept. Making the sums
    takes a pass over the rows, and puts the anchors, g and θ at the same point.
    """

    reach = _figure("reach")
    _count, _size, _residual = _figure("count"), _figure("size"), _figure("residual")
    _gradient_error, _hessian_error = _figure("gradient_error"), _figure("hessian_error")
    _residual_error, _extra_steps = _figure("residual_error"), _figure("extra_steps")

    def __init__(self, objective: Objective, point: Array, limits: RowLimits | None) -> None:
        self._loss, self._l2 = objective.loss, objective.l2
        packed = sparse.issparse(objective.X)
        self._limits = limits or (SeenLimits(point.size) if packed else RowLimits([]))
        self._shape = point.shape
        self._figures = np.zeros(1, anchor_kernels.FIGURES)
        figures = self._record
        figures["l2"], figures["unit"] = self._l2, UNIT
        figures["concordance"] = self._loss.concordance
        if isinstance(self._loss, ScalarLoss):
            figures["loss"], figures["width"] = self._loss.code, self._loss.width
        self._vectors = np.zeros((5, point.size))  # a kernel takes one array faster than five
        self._hessian_sum = np.zeros((point.size, point.size))
        self._anchor_length = 0.0  # of the longest centre so far
        self._anchors = np.zeros((0, *point.shape[:-1]))  # in the order of the rows
        self._centre_on(point.ravel())
        self._follows_rows = False
        self._note_drift(0.0, objective.X)
        self.absorb(objective.X, objective.y, +1, objective.size)
        self._follows_rows = packed and point.size > SMALL_SIDE
        self._delete_packed: Callable[..., float] | None = None
        self._invert()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_delete_packed": None}

    @property
    def theta(self) -> Array:
        theta: Array = self._vectors[CENTRE] + self._vectors[OFFSET]
        return theta if len(self._shape) == 1 else theta.reshape(self._shape)

    @property
    def centre(self) -> Array:
        return self._vectors[CENTRE, :].reshape(self._shape)

    @property
    def _record(self) -> Any:
        """It is never kept, since a copy of the model would part a view from its array."""
        return self._figures[0]

    def is_worn(self, tolerance: float) -> bool:
        """Whether many events' rounding errors have taken up much of the room."""
        return bool(self._residual_error > self._allowed(tolerance) / 4)

    def recentre(self, objective: Objective) -> None:
        """Sum G anew at θ. Only the rows that have drifted farthest get a new anchor there."""
        X, y, reach = objective.X, objective.y, self.reach
        self._centre_on(self.theta.ravel())
        scores = self._absorb_gradients(X, y, +1)
        if sparse.issparse(X) and isinstance(self._loss, ScalarLoss):
            drift = self._re_anchor_packed(self._loss, X, y, scores, _PACKED_DRIFT * reach)
        else:
            drift = self._re_anchor_dense(X, y, scores, _DENSE_DRIFT * reach)
        self._note_drift(drift, X)
        self._measure()

    def take_anchors(self, slots: Slots) -> Array:
        """Return the anchors in these slots, whose rows have left, and fill the gaps as rows do."""
        taken, count = self._anchors[slots], int(self._count)
        self._anchors = filled(self._anchors, count, count - len(slots), *moves(slots, count))
        return taken

    def absorb(
        self, X: Matrix, y: Array, sign: int, size: float, anchors: Array | None = None
    ) -> None:
        """Add rows to the sums (+1) or take them out (−1). F then divides by `size`.

        Without `anchors`, the rows are anchored at the centre, as new ones always are.
        """
        scores = self._absorb_gradients(X, y, sign)
        if sign > 0:
            self._limits.take_in(X)
            self._anchors = appended(self._anchors, int(self._count), scores)
            self._count += len(y)
            self._absorb_hessians(X, y, +1, scores)
        else:
            self._absorb_hessians(X, y, -1, scores if anchors is None else anchors)
            self._count -= len(y)
        self._size = size
        self._measure()

    def delete(self, rows: DenseRows, id: RecordId, size: float, tolerance: float) -> float:
        """Take one row out of `rows` and the sums, far quicker than `absorb`. For a scalar loss.

        Returns the bound, or infinity if that is left to `settle`.
        """
        if self._follows_rows:
            # As `take_anchors`, which is slow for one row.
            [slot], last = rows.find([id]), int(self._count) - 1
            anchor, self._anchors[slot] = self._anchors[slot], self._anchors[last]
            self._anchors[last] = 0
            assert isinstance(self._loss, ScalarLoss)
            self.remove_row(self._loss, *rows.pop(id), size, anchor, tolerance)
            return math.inf
        slot, values, columns, labels = rows.vacate(id)
        arguments = (
            slot,
            values,
            columns,
            labels,
            self._anchors,
            size,
            tolerance,
            self._vectors,
            self._hessian_sum,
            self._inverse.matrix,
            self._limits.spans,
            self._figures,
        )
        if columns is None:
            return anchor_kernels.delete(*arguments)
        if self._delete_packed is None:  # checking the types would be a tenth of a deletion
            self._delete_packed = unchecked(anchor_kernels.delete, arguments)
        return self._delete_packed(*arguments)

    def remove_row(
        self,
        loss: ScalarLoss,
        values: Array,
        columns: Columns | None,
        y: float,
        size: float,
        anchor: float | None = None,
        tolerance: float = math.inf,
    ) -> None:
        """`absorb` for one deleted row."""
        row = values[None], None if columns is None else columns[None], 0
        if anchor is None:
            anchor = kernels.score(*row, self._vectors[CENTRE])
        curvature, pull = anchor_kernels.remove_row(
            *row, y, anchor, float(size), self._vectors, self._hessian_sum, self._figures
        )
        direction = self._inverse.follow(-curvature, values, columns)
        if direction is not None and self._residual > (allowed := self._allowed(tolerance)):
            step = pull, direction, self._inverse.penalty
            if anchor_kernels.step_for_row(*row, *step, self._vectors, self._figures) > allowed:
                self._inverse.step(self._vectors)
            self._measure()

    def settle(self, tolerance: float) -> float:
        """Move θ until its bound is below the tolerance, or steps no longer help."""
        if (bound := self._bound(tolerance)) < tolerance:
            return bound
        if self._extra_steps > 4 * len(self._hessian_sum):  # as costly as inverting
            self._invert()
        for _ in range(_MAX_STEPS):
            before = self._residual
            self._step(tolerance)
            bound = self._bound(tolerance)
            if bound < tolerance or self._residual < self._allowed(tolerance) / 20:
                break
            if self._residual > before / 3:
                self._invert()
        return bound

    def _bound(self, tolerance: float) -> float:
        margin = self._loss.concordance * tolerance
        return distance_bound(*anchor_kernels.terms(self._figures), margin, self._l2)

    def _step(self, tolerance: float) -> None:
        if self._follows_rows or len(self._shape) > 1:
            self._inverse.step(self._vectors)
            self._measure()
        else:
            matrices = self._vectors, self._hessian_sum, self._inverse.matrix, self._limits.spans
            anchor_kernels.descend(tolerance, *matrices, self._figures, False)

    def _allowed(self, tolerance: float) -> float:
        """The length of n·r that would take up all of the tolerance."""
        return float(tolerance * self._l2 * self._size)

    def _measure(self) -> None:
        offset = self._vectors[OFFSET]
        self._vectors[PRODUCT] = symmetric_product(self._hessian_sum, offset)
        anchor_kernels.measure(self._vectors, self._figures)
        if self.reach > 0:
            rates = self._loss.reach(offset.reshape(self._shape).T)
            self.reach = min(self.reach, self._limits.largest_score(rates))

    def _centre_on(self, centre: Array) -> None:
        figures, loss = self._record, self._loss
        self._vectors[CENTRE] = centre
        self._vectors[GRADIENT] = self._vectors[OFFSET] = self._gradient_error = 0
        self._centre_length = figures["centre_length"] = length = float(np.linalg.norm(centre))
        self._anchor_length = max(length, self._anchor_length)
        figures["largest_slope"] = slope = loss.lipschitz(length)
        figures["row_gradient_error"] = gradient_error(loss, 1, slope, centre.size, length)
        figures["row_hessian_error"] = hessian_error(loss, 1, centre.size, self._anchor_length)

    def _absorb_gradients(self, rows: Matrix, labels: Array, sign: int) -> Array:
        """Returns the rows' scores at g."""
        loss, gradient, length = self._loss, self._vectors[GRADIENT], self._centre_length
        every = np.empty((len(labels), *self._shape[:-1]))
        for (X, y), (_, scores) in zip(blocks(rows, labels), blocks(rows, every), strict=True):
            if isinstance(loss, ScalarLoss):
                total, pull = kernels.sum_gradients(
                    loss.code, loss.width, *entries(X), y, self._vectors[CENTRE], scores
                )
            else:  # several scores for each row make matrix products, where BLAS is at its best
                scores[:] = scores_of(X, self.centre)
                slopes = loss.slope(scores, y)
                total, pull = (slopes.T @ X).ravel(), np.abs(slopes).sum()
            gradient += sign * total
            terms = X.nnz / len(y) if sparse.issparse(X) else score_depth(X.shape[1])
            own = gradient_error(loss, len(y), pull, terms, length)
            self._gradient_error += own + UNIT * float(np.linalg.norm(gradient))
        return every

    def _absorb_hessians(self, X: Matrix, y: Array, sign: int, anchors: Array) -> None:
        for block, curvature in blocks(X, self._loss.curvature(anchors, y)):
            count = len(curvature)
            own = hessian_error(self._loss, count, score_terms(block), self._anchor_length)
            if sparse.issparse(block) and count <= _FEW_ROWS:
                weights, (values, columns) = sign * curvature, entries(block)
                kernels.add_outers(weights, values, columns, self._hessian_sum)
                self._allow_for(own, additions=count)
                if self._follows_rows and columns is not None:
                    for row in zip(weights, values, columns, strict=True):
                        self._inverse.follow(*row)
            else:
                self._hessian_sum += sign * self._loss.hessian(block, curvature)
                self._allow_for(own)

    def _re_anchor_dense(self, X: Array, y: Array, scores: Array, allowed: float) -> float:
        """Anchor at g the rows that have drifted farther than allowed. Returns the drift left."""
        anchors = self._anchors[: len(y)]
        drifts = self._loss.reach(scores - anchors)
        far = np.flatnonzero(drifts > allowed)
        for start in range(0, len(far), kernels.BLOCK_ROWS):
            some = far[start : start + kernels.BLOCK_ROWS]
            rows = X[some], y[some]
            self._absorb_hessians(*rows, -1, anchors[some])
            self._absorb_hessians(*rows, +1, scores[some])
        anchors[far], drifts[far] = scores[far], 0
        return float(drifts.max(initial=0))

    def _re_anchor_packed(
        self, loss: ScalarLoss, X: Matrix, y: Array, scores: Array, allowed: float
    ) -> float:
        """The same, with one sum for what H gains and loses, and no copy of a row."""
        far, changes, drift = anchor_kernels.re_anchor(
            y, scores, self._anchors, allowed, self._figures
        )
        if len(far):
            self._hessian_sum += sparse_gram(X, changes, far)
            terms = X.nnz // len(y)
            self._allow_for(2 * hessian_error(loss, len(far), terms, self._anchor_length))
        return drift

    def _note_drift(self, drift: float, X: Matrix) -> None:
        error = UNIT * X.shape[1] * (self._centre_length + self._anchor_length)  # of the scores
        self._record["drift"] = drift + self._loss.concordance * error

    def _allow_for(self, error: float, additions: int = 1) -> None:
        """H has taken in a sum that was off by this much."""
        largest = self._count + self._hessian_error + error
        self._hessian_error += error + additions * UNIT * largest

    def _invert(self) -> None:
        kind = FollowingInverse if self._follows_rows else Inverse
        self._inverse = kind(self._hessian_sum, self._size * self._l2)
        self._record["inverted_size"], self._extra_steps = self._size, 0
