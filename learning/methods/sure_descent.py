"""A private model's last resort: gradient descent, whose step count is itself the certificate.

A withdrawal is public, so a private model's must not depend on its records. The other solvers may
fail on some records. This one cannot, under the settings that `require_sure` lets through.
"""

import math

import numpy as np

from unlearnd.learning.arrays import Array
from unlearnd.learning.methods.base import Method
from unlearnd.learning.methods.gradient import descend, rounding_error, steps_to_reach
from unlearnd.learning.methods.theorems import Problem, Theorem9
from unlearnd.schemas.errors import ConfigError

MOST_OVER_DECLARED = 10  # the settings are checked for this many times `privacy.records`


def require_sure(method: Method, tolerance: float) -> None:
    """Rounding grows with the number of records, so the largest number settles it for all."""
    rounding = rounding_error(_theorem(method, MOST_OVER_DECLARED * method.size))
    if not rounding < tolerance / 2:
        raise ConfigError(
            f"with privacy, these settings could withdraw the model because of its records, which "
            f"would reveal them: training must come within {tolerance:.1g} of the optimum, and "
            f"rounding may add {rounding:.1g}. Raise l2, or the model's own epsilon or noise"
        )


def descend_surely(method: Method, tolerance: float) -> tuple[Array, float]:
    """A point and a bound on its distance from the optimum, from the rows alone."""
    rows, start = method.rows, np.zeros(method.shape)
    if not rows:
        return start, 0.0
    theorem = _theorem(method, len(rows))
    if not (rounding := rounding_error(theorem)) < tolerance / 2:
        return start, math.inf
    steps = steps_to_reach(theorem, theorem.problem.radius, tolerance / 4)
    method.passes += steps
    return descend(theorem, method.loss, rows.X, rows.y, start, steps), tolerance / 3 + rounding


def _theorem(method: Method, count: int) -> Theorem9:
    """Σℓ/N with the penalty λ has the minimiser of the mean loss with the penalty λN/n."""
    loss, l2 = method.loss, method.l2 * method.size / count
    radius = math.sqrt(2 * loss.at_zero / l2)
    problem = Problem(
        lipschitz=loss.lipschitz(radius),
        smoothness=loss.smoothness,
        radius=radius,
        records=count,
        dimension=math.prod(method.shape),
        epsilon=method.settings.epsilon,
        delta=method.settings.delta,
    )
    return Theorem9(problem, l2, iterations=1)
