"""Rough inverses of F's Hessian. They only speed a solver up: no certificate relies on them."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf, dtrtri

from unlearnd.learning.convex.arrays import Array
from unlearnd.learning.convex.expansion import blocks
from unlearnd.learning.convex.objective import Objective
from unlearnd.learning.convex.products import gram

Preconditioner: TypeAlias = Callable[[Array], Array]

SAMPLE_ROWS = 4096  # the fewest that a Hessian is estimated from
SMALL_SIDE = 256  # a square matrix up to this size is always cheap
LARGEST_SIDE = 2048


def affords_matrix(side: int, rows: int) -> bool:
    """Whether a square matrix fits in memory, and inverts in the time of a few dozen passes."""
    return side <= SMALL_SIDE or (side <= LARGEST_SIDE and side * side <= 300 * rows)


def precondition(objective: Objective, theta: Array, anchored: bool) -> Preconditioner:
    """The best approximation at θ that is cheap for a model of this size.

    Passes over wide sparse rows cost far less than an inverse, which then pays only for a model
    that is `anchored`, and so seldom solves.
    """
    count, width = objective.X.shape
    if sparse.issparse(objective.X) and (theta.ndim > 1 or width > SMALL_SIDE) and not anchored:
        return _diagonal(objective, theta)
    sample = objective.thinned(count // max(SAMPLE_ROWS, 8 * width, count // 16))
    if affords_matrix(theta.size, count):
        return _inverse(sample, theta)
    return _kronecker(sample, theta) if affords_matrix(width, count) else _diagonal(sample, theta)


def _inverse(objective: Objective, theta: Array) -> Preconditioner:
    loss = objective.loss
    hessian = np.zeros((theta.size, theta.size))
    for X, y in blocks(objective.X, objective.y):
        hessian += loss.hessian(X, loss.curvature(X @ theta.T, y))
    inverse = regularised_inverse(hessian / objective.size, objective.l2)
    return lambda gradient: (inverse @ gradient.ravel()).reshape(gradient.shape)


def _kronecker(objective: Objective, theta: Array) -> Preconditioner:
    """Softmax's Hessian as (a matrix over classes) ⊗ (a matrix over columns)."""
    p = objective.loss.curvature(objective.X @ theta.T, objective.y)
    traces = (p * (1 - p)).sum(axis=1)
    by_class = (np.diag(p.sum(axis=0)) - p.T @ p) / (traces.sum() or 1)
    class_scales, class_axes = np.linalg.eigh(by_class)
    column_scales, column_axes = np.linalg.eigh(gram(objective.X, traces) / objective.size)
    scales = np.outer(class_scales, column_scales).clip(0) + objective.l2
    return lambda g: class_axes @ (class_axes.T @ g @ column_axes / scales) @ column_axes.T


def _diagonal(objective: Objective, theta: Array) -> Preconditioner:
    X = objective.X
    weights = objective.loss.curvature(X @ theta.T, objective.y)
    if weights.ndim > 1:  # softmax's probabilities
        weights = weights * (1 - weights)
    scales: Array = weights.T @ (X * X) / objective.size + objective.l2
    return lambda gradient: gradient / scales


def regularised_inverse(hessian: Array, l2: float) -> Array:
    """(hessian + l2·I)⁻¹, with l2 raised where rounding would leave the matrix singular."""
    shift = max(l2, 1e-13 * float(np.abs(hessian).max()))
    shifted = hessian + shift * np.eye(len(hessian))
    factor, failed = dpotrf(shifted)  # Cholesky's method takes half the time of a general one
    if failed:  # rounding has left the matrix short of positive definite
        return np.asarray(np.linalg.inv(shifted), np.float64)
    root: Array = dtrtri(factor, overwrite_c=True)[0]
    return root @ root.T
