"""The true optimum, from SciPy's solvers, so that the audit does not lean on those it tests."""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.sparse.linalg import LinearOperator, cg

from unlearnd.learning.arrays import Array
from unlearnd.learning.methods.base import Method
from unlearnd.learning.methods.descent import Descent
from unlearnd.learning.methods.distributed import Distributed
from unlearnd.learning.objective import Objective


def target(method: Method) -> Array:
    """The point that a method claims to be near: where an exact retraining would end."""
    radius = method.theorem.problem.radius if isinstance(method, Descent) else math.inf
    objectives = [method.objective]
    if isinstance(method, Distributed) and method.rows:
        objectives = [
            Objective(method.loss, method.l2, X, y, len(y)) for _, X, y in method.shards()
        ]
    return np.asarray(np.mean([optimum(objective, radius) for objective in objectives], axis=0))


def optimum(objective: Objective, radius: float = math.inf) -> Array:
    """The minimiser within a ball. On its edge, that is the free one of a larger penalty."""
    theta = _minimize(objective, np.zeros(objective.loss.shape(objective.X.shape[1])))
    if np.linalg.norm(theta) <= radius:
        return theta

    def overshoot(l2: float) -> float:
        nonlocal theta
        theta = _minimize(replace(objective, l2=l2), theta)
        return float(np.linalg.norm(theta)) - radius

    enough = objective.l2 + 2 * objective.value(np.zeros_like(theta)) / radius**2
    overshoot(brentq(overshoot, objective.l2, enough, xtol=1e-12 * objective.l2))
    return theta


def _minimize(objective: Objective, start: Array) -> Array:
    def gradient(flat: Array) -> Array:
        return objective.gradient(flat.reshape(start.shape)).ravel()

    flat = minimize(
        lambda flat: objective.value(flat.reshape(start.shape)),
        start.ravel(),
        jac=gradient,
        method="L-BFGS-B",
        options={"ftol": 0, "gtol": 1e-4 * objective.l2},
    ).x
    # A line search stalls where the objective's rounding hides its progress; Newton steps do not.
    for _ in range(2):
        hessian = _hessian(objective, flat.reshape(start.shape))
        flat = flat - cg(hessian, gradient(flat), rtol=1e-4, atol=1e-16)[0]
    return np.asarray(flat.reshape(start.shape))


def _hessian(objective: Objective, theta: Array) -> LinearOperator:
    loss, X = objective.loss, objective.X
    curvature = loss.curvature(X @ theta.T, objective.y)

    def times(flat: Array) -> Array:
        bent = loss.bend(curvature, X @ flat.reshape(theta.shape).T).T @ X
        return np.asarray(bent.ravel() / objective.size + objective.l2 * flat)

    return LinearOperator((theta.size, theta.size), times, dtype=np.float64)
