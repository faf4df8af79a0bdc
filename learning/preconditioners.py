"""Rough inverses of F's Hessian. They only speed a solver up: no certificate relies on them."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import sparse

from unlearnd.learning.arrays import Array, Matrix
from unlearnd.learning.losses import gram
from unlearnd.learning.objective import Objective

Preconditioner: TypeAlias = Callable[[Array], Array]

MAX_MATRIX_SIDE = 2048  # a larger square matrix takes too long to build and to invert
_SAMPLE_ROWS = 4096


def precondition(objective: Objective, theta: Array) -> Preconditioner:
    """The best approximation at θ that is cheap for a model of this size."""
    is_sparse = sparse.issparse(objective.X)
    if is_sparse or theta.shape[-1] > MAX_MATRIX_SIDE:
        build, sample = _diagonal, len(objective.y) if is_sparse else _SAMPLE_ROWS
    else:
        build = _inverse if theta.size <= MAX_MATRIX_SIDE else _kronecker
        sample = max(_SAMPLE_ROWS, 8 * theta.shape[-1])
    stride = max(len(objective.y) // max(sample, 1), 1)
    X, y = objective.X[::stride], objective.y[::stride]
    return build(objective, X, objective.loss.curvature(X @ theta.T, y), stride / objective.size)


def _inverse(objective: Objective, X: Array, curvature: Array, weight: float) -> Preconditioner:
    inverse = regularised_inverse(weight * objective.loss.hessian(X, curvature), objective.l2)
    return lambda gradient: (inverse @ gradient.ravel()).reshape(gradient.shape)


def _kronecker(objective: Objective, X: Array, p: Array, weight: float) -> Preconditioner:
    """Softmax's Hessian as (a matrix over classes) ⊗ (a matrix over columns)."""
    by_class = np.diag(p.sum(axis=0)) - p.T @ p
    traces = (p * (1 - p)).sum(axis=1)
    class_scales, class_axes = np.linalg.eigh(by_class / max(traces.sum(), 1e-300))
    column_scales, column_axes = np.linalg.eigh(weight * gram(X, traces))
    scales = np.outer(class_scales, column_scales).clip(0) + objective.l2
    return lambda g: class_axes @ (class_axes.T @ g @ column_axes / scales) @ column_axes.T


def _diagonal(objective: Objective, X: Matrix, curvature: Array, weight: float) -> Preconditioner:
    if curvature.ndim > 1:
        curvature = curvature * (1 - curvature)
    scales: Array = weight * (curvature.T @ (X * X)) + objective.l2
    return lambda gradient: gradient / scales


def regularised_inverse(hessian: Array, l2: float) -> Array:
    """(hessian + l2·I)⁻¹, with l2 raised where rounding would leave the matrix singular."""
    shift = max(l2, 1e-13 * float(np.abs(hessian).max()))
    return np.asarray(np.linalg.inv(hessian + shift * np.eye(len(hessian))), np.float64)
