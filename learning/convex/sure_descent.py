"""A private model's last resort: gradient descent, whose step count is itself the certificate.

A withdrawal is public, so a private model's must not depend on its records. The other solvers may
fail on some records. This one cannot, under the settings that `require_sure` lets through.
"""

import math

import numpy as np

from unlearnd.learning.convex.arrays import Array
from unlearnd.learning.convex.method import Method
from unlearnd.learning.convex.paper.gradient import descend, rounding_error, steps_to_reach
from unlearnd.learning.convex.paper.theorems import Problem, Theorem9
from unlearnd.schemas.errors import ConfigError

MOST_OVER_DECLARED = 4  # the settings are checked for this many times `privacy.records`
_ROUNDING_SHARE, _DESCENT_SHARE = 0.9, 0.05  # of the tolerance


def is_sure(method: Method, count: int, tolerance: float) -> bool:
    """Rounding grows with the number of records, so what holds for many holds for fewer."""
    return not count or _rounding(method, count) < _ROUNDING_SHARE * tolerance


def require_sure(method: Method, tolerance: float) -> None:
    if not is_sure(method, most := MOST_OVER_DECLARED * method.size, tolerance):
        raise ConfigError(
            "with privacy, these settings could withdraw the model because of its records, which "
            f"would reveal them: training must come within {tolerance:.1g} of the optimum, and "
            f"rounding may add {_rounding(method, most):.1g}. Raise l2, or the model's own epsilon "
            "or noise"
        )


def descend_surely(method: Method, tolerance: float) -> tuple[Array, float]:
    """A point and a bound on its distance from the optimum, from the rows alone."""
    rows, start = method.rows, np.zeros(method.shape)
    if not rows:
        return start, 0.0
    if not is_sure(method, len(rows), tolerance):
        return start, math.inf
    theorem = _theorem(method, len(rows))
    steps = steps_to_reach(theorem, theorem.problem.radius, _DESCENT_SHARE * tolerance)
    method.passes += steps
    theta = descend(theorem, method.loss, rows.X, rows.y, start, steps)
    return theta, _DESCENT_SHARE * tolerance + _rounding(method, len(rows))


def _rounding(method: Method, count: int) -> float:
    return rounding_error(_theorem(method, count), projects=False)


def _theorem(method: Method, count: int) -> Theorem9:
    """Σℓ/N with the penalty λ has the minimiser of the mean loss with the penalty λN/n."""
    loss, l2 = method.loss, method.l2 * method.size / count
    # No step ends farther from the minimiser than zero is, so none leaves a ball this large.
    radius = 2.1 * math.sqrt(2 * loss.at_zero / l2)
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
