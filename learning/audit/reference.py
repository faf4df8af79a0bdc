"""The true optimum, from SciPy's solvers, so that the audit does not lean on those it tests."""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.sparse.linalg import LinearOperator, cg

from unlearnd.learning.convex.arrays import Array
from unlearnd.learning.convex.method import Method
from unlearnd.learning.convex.objective import Objective
from unlearnd.learning.convex.paper.descent import Descent
from unlearnd.learning.convex.paper.distributed import Distributed
from unlearnd.learning.convex.rows import Batch


def target(method: Method, records: Batch) -> Array:
    """Where an exact retraining on `records` ends, with the settings that the method has frozen.

    For `distributed` that is a retraining on the same sample, less any record that should be gone.
    """
    radius = method.theorem.problem.radius if isinstance(method, Descent) else math.inf
    samples = [records]
    if isinstance(method, Distributed):
        places = {id: place for place, id in enumerate(records.ids)}
        kept = ([places[id] for id in shard.ids if id in places] for shard in method.shards())
        samples = [Batch(rows, records.X[rows], records.y[rows]) for rows in kept]
    optima = [optimum(objective_of(method, sample), radius) for sample in samples]
    return np.asarray(np.mean(optima, axis=0))


def objective_of(method: Method, records: Batch) -> Objective:
    size = method.size if method.settings.privacy else max(len(records.y), 1)
    return Objective(method.loss, method.l2, records.X, records.y, size)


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
        curvature = hessian(objective, flat.reshape(start.shape))
        flat = flat - cg(curvature, gradient(flat), rtol=1e-4, atol=1e-16)[0]
    return np.asarray(flat.reshape(start.shape))


def hessian(objective: Objective, theta: Array) -> LinearOperator:
    """∇²F, on flat vectors."""
    loss, X = objective.loss, objective.X
    curvature = loss.curvature(X @ theta.T, objective.y)

    def times(flat: Array) -> Array:
        bent = loss.bend(curvature, X @ flat.reshape(theta.shape).T).T @ X
        return np.asarray(bent.ravel() / objective.size + objective.l2 * flat.ravel())

    return LinearOperator((theta.size, theta.size), times, dtype=np.float64)
