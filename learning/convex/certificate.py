"""The bound on ‖θ − θ*‖ that needs no pass over the rows. docs/certificate.md proves it.

The Hessian was summed at a, the gradient at g, and θ = g + D. The *reach* of a step bounds how
much it changes any row's Hessian: by a factor within e^±reach.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unlearnd.learning.convex import kernels
from unlearnd.learning.convex.arrays import Array
from unlearnd.learning.convex.rounding import SLACK

MAX_REACH = 4.0


def distance_bound(
    residual: float, energy: float, drift: float, reach: float, margin: float, l2: float
) -> float:
    """A bound on ‖θ − θ*‖, which holds if it is below the radius that `margin` was taken for.

    The arguments are upper bounds, rounding included: `residual` on ‖G/n + H·D/n + λθ‖, `energy`
    on DᵀHD/n, `drift` on the reach from a to g, `reach` on that of D, and `margin` on that of
    any step as long as the radius.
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
        """The spans follow each other and cover the row."""
        self._ends = np.array([span.columns.stop for span in spans], np.uint32)
        self._scales = np.array([span.scale for span in spans], np.float64)
        self._orders = np.array([span.order for span in spans], np.uint32)

    def largest_score(self, weights: Array) -> float:
        """A bound on Σ|xⱼ·weightsⱼ|, by Hölder's inequality on each span."""
        return kernels.largest_score(weights, self._ends, self._scales, self._orders)
