"""The bound on ‖θ − θ*‖ that needs no pass over the rows. docs/certificate.md proves it.

Each row's Hessian was taken at its own anchor, the gradient at g, and θ = g + D. The *reach* of a
step bounds how much it changes any row's Hessian: by a factor within e^±reach.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unlearnd.learning.convex.arrays import Array, Columns, Matrix
from unlearnd.learning.convex.compiling import allocating, compiled
from unlearnd.learning.convex.products import entries
from unlearnd.learning.convex.rounding import SLACK

MAX_REACH = 4.0


@compiled
def distance_bound(
    residual: float, energy: float, drift: float, reach: float, margin: float, l2: float
) -> float:
    """A bound on ‖θ − θ*‖, which holds if it is below the radius that `margin` was taken for.

    The arguments are upper bounds, rounding included: `residual` on ‖G/n + H·D/n + λθ‖, `energy`
    on DᵀHD/n, `drift` on the reach from a row's anchor to g, `reach` on that of D, and `margin`
    on that of any step as long as the radius.
    """
    if reach == 0:  # the residual is the true gradient
        return SLACK * residual / l2 if residual < math.inf else math.inf
    if not (drift + reach <= MAX_REACH and margin < 700):  # or the exponential overflows
        return math.inf
    # (e^τ − 1 − τ)/τ cancels badly near 0, where its series gives an upper bound.
    psi = reach * (0.5 + reach / 5) if reach < 1e-3 else math.expm1(reach) / reach - 1
    psi += math.expm1(drift) * (1 + psi)
    remainder = l2 * psi * psi * energy * math.exp(drift + reach + margin)  # λb²/κ
    bound = SLACK * (residual + math.sqrt(residual * residual + remainder)) / (2 * l2)
    return bound if bound < math.inf else math.inf  # NaN too


class Span(NamedTuple):
    """A run of columns whose entries, in every possible row, have a norm of at most `scale`."""

    columns: slice
    scale: float
    order: int  # of that norm: 1 or 2


class RowLimits:
    """What the encoding guarantees of every row. It often halves a step's reach."""

    def __init__(self, spans: Sequence[Span]) -> None:
        """The spans follow each other and cover the row. With none, nothing is known."""
        lines = [(span.columns.stop, span.scale, span.order) for span in spans]
        self.spans = np.array(lines, np.float64).reshape(-1, 3)

    def largest_score(self, weights: Array) -> float:
        return largest_score(weights, self.spans)

    def take_in(self, X: Matrix) -> None:
        """Widen the limits to cover these rows. An encoding's limits cover any row already."""


class SeenLimits(RowLimits):
    """For rows that come with no encoding: the runs of columns in which no row has two entries."""

    def __init__(self, width: int) -> None:
        super().__init__([])
        self._nearest = np.full(width, -1)  # the last column before each that shares a row with it
        self._largest = np.zeros(width)

    def take_in(self, X: Matrix) -> None:
        if X.shape[0]:
            self.spans = _exclusive_spans(*entries(X), self._nearest, self._largest)


@allocating
def _exclusive_spans(
    values: Array, columns: Columns | None, nearest: NDArray[np.int64], largest: Array
) -> Array:
    for i in range(len(values)):
        before = -1
        for k in range(values.shape[1]):  # a row's columns rise
            if values[i, k] != 0:
                j = np.uint32(k) if columns is None else columns[i, k]
                nearest[j], before = max(nearest[j], before), int(j)
                largest[j] = max(largest[j], abs(values[i, k]))
    spans, span, start = np.zeros((len(nearest), 3)), 0, 0
    for column in range(len(nearest)):
        if nearest[column] >= start:
            span, start = span + 1, column
        spans[span] = column + 1.0, max(spans[span, 1], largest[column]), 1.0
    return spans[: span + 1]


@compiled
def largest_score(weights: Array, spans: Array) -> float:
    """A bound on Σ|xⱼ·weightsⱼ|, by Hölder's inequality on each span."""
    score, start = 0.0 if len(spans) else math.inf, np.uint32(0)
    for span in range(len(spans)):
        end, scale, order = np.uint32(spans[span, 0]), spans[span, 1], spans[span, 2]
        largest = squares = 0.0
        for j in range(start, end):
            largest = max(largest, abs(weights[j]))
            squares += weights[j] * weights[j]
        score += scale * (largest if order == 1 else math.sqrt(squares))
        start = end
    return score
