"""The compiled part of `Anchor`: a whole deletion, and the figures that a certificate is made from.

docs/certificate.md derives each allowance for rounding.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from unlearnd.learning.convex.arrays import Array, Columns
from unlearnd.learning.convex.certificate import distance_bound, largest_score
from unlearnd.learning.convex.compiling import allocating, compiled
from unlearnd.learning.convex.kernels import (
    CENTRE,
    GRADIENT,
    OFFSET,
    PRODUCT,
    RESIDUAL,
    add_outer,
    add_row,
    curvature,
    curvatures,
    dot,
    move_row,
    multiply,
    score,
    slope,
    sparse_step,
    step,
)

_STEPS = 4  # at most, before `Anchor.settle` looks at why they help so little

# An anchor's numbers are one record, because each argument adds to the time of a call. It is
# passed in an array, which Numba takes ten times faster than a bare record.
Figures: TypeAlias = NDArray[Any]
FIGURES = np.dtype(
    [("loss", np.int64)]
    + [
        (name, np.float64)
        for name in (
            *("width", "concordance", "l2", "unit"),  # these never change
            "count",  # of the rows in the sums
            "size",  # what F divides by
            "centre_length",
            "drift",  # the largest reach from a row's anchor to g
            "largest_slope",  # of a row at g
            *("gradient_error", "hessian_error", "residual_error"),
            *("row_gradient_error", "row_hessian_error", "row_residual_error"),  # that one row adds
            "residual",  # the length of n·r
            *("measured_size", "theta_length", "energy", "reach"),  # as of the last `measure`
            "inverted_size",  # `size` when the inverse was made
            "extra_steps",  # that a fresh inverse would have spared
        )
    ]
)
Terms: TypeAlias = tuple[float, float, float, float]  # the first arguments of `distance_bound`


@compiled
def terms(figures: Figures) -> Terms:
    """Since `measure`, deletions have only lowered DᵀHD, but have changed the n of nλθ."""
    f = figures[0]
    shrinkage = (f.measured_size - f.size) * f.l2 * f.theta_length
    residual = (f.residual + f.residual_error + shrinkage) / f.size
    return residual, f.energy / f.size, f.drift, f.reach


@compiled
def measure(vectors: Array, figures: Figures) -> None:
    """Compute n·r = G + H·D + nλθ and DᵀHD from the product H·D, with what rounding may hide."""
    f = figures[0]
    offset, residual, penalty = vectors[OFFSET], vectors[RESIDUAL], f.size * f.l2
    centre, gradient, bent = vectors[CENTRE], vectors[GRADIENT], vectors[PRODUCT]
    for j in range(len(offset)):
        residual[j] = bent[j] + gradient[j] + penalty * (centre[j] + offset[j])
    length = math.sqrt(dot(offset, offset))
    f.residual = math.sqrt(dot(residual, residual))
    f.theta_length = f.centre_length + length
    product_error = 2 * len(offset) * f.unit * (f.count + f.hessian_error)
    bend_error = (f.hessian_error + product_error) * length  # of H·D
    additions = 6 * f.unit * (penalty * f.theta_length + f.residual)
    f.residual_error = f.gradient_error + bend_error + additions
    row_bend_error = (f.row_hessian_error + len(offset) * f.unit) * length
    f.row_residual_error = f.row_gradient_error + row_bend_error
    f.energy = np.maximum(dot(offset, bent), 0.0) + bend_error * length
    f.measured_size = f.size
    f.reach = f.concordance * length


@compiled
def remove_row(
    values: Array,
    columns: Columns | None,
    i: int,
    y: float,
    anchor: float,
    size: float,
    vectors: Array,
    hessian: Array,
    figures: Figures,
) -> tuple[float, float]:
    """Take a row out of G, H and n·r. Return its curvature, and how much of it n·r gained."""
    f = figures[0]
    first = slope(f.loss, f.width, score(values, columns, i, vectors[CENTRE]), y)
    second = curvature(f.loss, f.width, anchor, y)
    add_row(-first, values, columns, i, vectors[GRADIENT])
    add_outer(-second, values, columns, i, hessian)
    residual = vectors[RESIDUAL]
    pull = -first - second * score(values, columns, i, vectors[OFFSET])
    add_row(pull, values, columns, i, residual)
    f.residual = math.sqrt(dot(residual, residual))
    f.count, f.size = f.count - 1, size
    largest_gradient = f.count * f.largest_slope + f.gradient_error
    f.gradient_error += f.row_gradient_error + f.unit * largest_gradient
    f.hessian_error += f.row_hessian_error + f.unit * (f.count + f.hessian_error)
    f.residual_error += f.row_residual_error + f.unit * f.residual
    return second, pull


@compiled
def step_for_row(
    values: Array,
    columns: Columns | None,
    i: int,
    pull: float,
    direction: Array,
    penalty: float,
    vectors: Array,
    figures: Figures,
) -> float:
    """Undo a removed row's pull, along the inverse times the row. `measure` must follow.

    The inverse has the `penalty` of an earlier n. From that, this foresees the n·r that is left,
    without a product with H, and returns its length.
    """
    f, offset, residual = figures[0], vectors[OFFSET], vectors[RESIDUAL]
    lag, shrinkage = penalty - f.size * f.l2, (f.measured_size - f.size) * f.l2
    add_row(-pull, values, columns, i, residual)
    for j in range(len(offset)):
        residual[j] += lag * pull * direction[j] - shrinkage * (vectors[CENTRE, j] + offset[j])
        offset[j] -= pull * direction[j]
    return math.sqrt(dot(residual, residual))


@compiled
def descend(
    tolerance: float,
    vectors: Array,
    hessian: Array,
    inverse: Array,
    spans: Array,
    figures: Figures,
    sparse: bool,
) -> float:
    """Step θ, for a scalar loss, until its bound is below the tolerance or n·r is near zero.

    `sparse` says that most of n·r is in a few entries, as it is after a packed row has left.
    """
    f = figures[0]
    allowed = tolerance * f.l2 * f.size
    scale = f.inverted_size / f.size  # H + nλI grows and shrinks about as n does
    for steps in range(_STEPS + 1):
        bound = distance_bound(*terms(figures), f.concordance * tolerance, f.l2)
        stuck = steps > 0 and f.residual < allowed / 20
        if bound < tolerance or stuck or steps == _STEPS:
            break
        f.extra_steps += steps > 0
        if sparse and steps == 0:
            left = min(allowed, f.residual) / 3  # at most, in the entries that are skipped
            sparse_step(vectors, inverse, scale, left / math.sqrt(len(inverse)))
        else:
            step(vectors, inverse, scale)
        multiply(hessian, vectors[OFFSET], vectors[PRODUCT])
        measure(vectors, figures)
        if f.reach > 0:
            f.reach = min(f.reach, f.concordance * largest_score(vectors[OFFSET], spans))
    return bound


@compiled
def delete(
    slot: int,
    values: Array,
    columns: Columns | None,
    labels: Array,
    anchors: Array,
    size: float,
    tolerance: float,
    vectors: Array,
    hessian: Array,
    inverse: Array,
    spans: Array,
    figures: Figures,
) -> float:
    """Take a row out of the sums and the buffers, and step θ if need be. Returns the bound."""
    remove_row(values, columns, slot, labels[slot], anchors[slot], size, vectors, hessian, figures)
    last = int(figures[0].count)
    move_row(values, columns, labels, last, slot)
    anchors[slot] = anchors[last]
    anchors[last] = 0
    return descend(tolerance, vectors, hessian, inverse, spans, figures, columns is not None)


@allocating
def re_anchor(
    y: Array, scores: Array, anchors: Array, allowed: float, figures: Figures
) -> tuple[Columns, Array, float]:
    """Anchor at these scores the rows that have drifted farther than allowed.

    Returns those rows, how their curvatures change, and the largest drift of the others.
    """
    f, far, count, left = figures[0], np.empty(len(y), np.uint32), 0, 0.0
    for i in range(len(y)):  # with no branch, which would be hard to predict
        drift = f.concordance * abs(scores[i] - anchors[i])
        far[count] = i
        count += drift > allowed
        left = np.maximum(left, 0.0 if drift > allowed else drift)
    far = far[:count]
    labels, new = y[far], scores[far]
    changes = curvatures(f.loss, f.width, new, labels)
    changes -= curvatures(f.loss, f.width, anchors[far], labels)
    anchors[far] = new
    return far, changes, left
