"""The paper's one solver: projected gradient descent, with a fixed step size and count."""

import math

import numpy as np
from scipy import sparse

from unlearnd.learning.convex.arrays import Array, Matrix
from unlearnd.learning.convex.losses import Loss
from unlearnd.learning.convex.paper.theorems import Theorem9
from unlearnd.learning.convex.products import scores_of, summed_gradient
from unlearnd.learning.convex.rounding import UNIT, depth, formula_units, score_depth

_WORTH_COMPRESSING = 100_000  # entries; below this scipy's overhead outweighs the zeros it skips


def descend(
    theorem: Theorem9, loss: Loss, X: Matrix, y: Array, start: Array, steps: int, models: int = 1
) -> Array:
    """Take `steps` steps on the mean loss with its penalty, within the theorem's ball.

    Several models descend at once if they lie side by side in `start`, and X is block-diagonal
    with equally many rows for each.
    """
    X = compressed(X)
    radius = theorem.problem.radius
    shrink = 1 - theorem.step_size * theorem.l2
    stride = theorem.step_size * models / len(y)
    theta = _project(start, radius, models)
    for _ in range(steps):
        gradient = summed_gradient(X, loss.slope(scores_of(X, theta), y))
        theta = _project(shrink * theta - stride * gradient, radius, models)
    return theta


def compressed(X: Matrix) -> Matrix:
    """X in the form that multiplies fastest. One-hot rows are mostly zeros."""
    if not sparse.issparse(X) and X.size > _WORTH_COMPRESSING + 4 * np.count_nonzero(X):
        return sparse.csr_array(X)
    return X


def rounding_error(theorem: Theorem9, projects: bool = True) -> float:
    """The most that float64 adds to the distance: each step's error, fading at the rate γ."""
    problem = theorem.problem
    parameters, radius = problem.dimension, problem.radius
    formula = formula_units(classes=parameters)  # there are no more classes than that
    gradient = (depth(2 * problem.records) + formula) * problem.lipschitz + formula
    gradient += problem.smoothness * score_depth(parameters) * radius
    update = (parameters * projects + 16) * (radius + theorem.step_size * theorem.lipschitz)
    all_steps = (theorem.step_size * gradient + update) / -math.expm1(-theorem.rate)
    averaging = (math.pow(problem.records, 2 / 3) + 1) * radius  # of `distributed`'s models
    return UNIT * (all_steps + averaging)


def steps_to_reach(theorem: Theorem9, distance: float, goal: float) -> int:
    """The steps that are sure to bring a distance from the minimiser down to `goal`."""
    return math.ceil(math.log(distance / goal) / theorem.rate) if distance > goal else 0


def useful_steps(theorem: Theorem9, steps: float) -> int:
    """The paper's steps, less those that come after float64 has nothing left to gain."""
    diameter = 2 * theorem.problem.radius
    return min(math.ceil(steps), steps_to_reach(theorem, diameter, rounding_error(theorem)))


def _project(theta: Array, radius: float, models: int) -> Array:
    if np.vdot(theta, theta) <= radius**2:
        return theta
    parts = theta.reshape(-1, models, theta.shape[-1] // models)
    lengths = np.sqrt(np.einsum("cmd,cmd->m", parts, parts))
    scales: Array = radius / np.maximum(lengths, radius)
    return (parts * scales[:, None]).reshape(theta.shape)
