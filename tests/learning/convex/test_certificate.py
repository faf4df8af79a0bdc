"""The bound itself, against the true distance. test_checked.py covers it in use."""

import math

import mpmath
import numpy as np
import pytest

from support.optimum import optimum
from unlearnd.learning.convex import anchor as anchor_module
from unlearnd.learning.convex import expansion, rounding
from unlearnd.learning.convex.anchor import Anchor
from unlearnd.learning.convex.certificate import RowLimits, Span, distance_bound
from unlearnd.learning.convex.expansion import Expansion
from unlearnd.learning.convex.losses import Logistic, Ridge
from unlearnd.learning.convex.objective import Objective


@pytest.mark.parametrize("drift", [0, 1e-9, 0.3])
@pytest.mark.parametrize("reach", [1e-12, 9e-4, 1.1e-3, 0.5, 3.5])
def test_the_formula_matches_exact_arithmetic(drift, reach):
    with mpmath.workdps(60):
        rho, tau, r = mpmath.mpf(drift), mpmath.mpf(reach), mpmath.mpf(1e-20)
        psi = mpmath.exp(rho) * mpmath.expm1(tau) / tau - 1
        kappa = mpmath.exp(-(rho + tau + 0.03))
        exact = float((r + mpmath.sqrt(r**2 + 1e-4 * psi**2 * 2e-5 / kappa)) / 2e-4)
    assert 1 - 1e-11 < distance_bound(1e-20, 2e-5, drift, reach, 0.03, 1e-4) / exact < 1.0001


@pytest.mark.parametrize(
    "arguments",
    [
        (0, 0, 0, 4.01, 0),
        (0, 0, 3, 1.01, 0),
        (0, 1, 0, 1, 1e9),
        (math.nan, 0, 0, 0, 0),
        (math.nan, 0, 0, 1, 0),
        (0, math.nan, 0, 1, 0),
        (0, 0, math.nan, 1, 0),
        (0, 0, 0, math.nan, 0),
    ],
)
def test_a_long_reach_or_a_nan_certifies_nothing(arguments):
    assert distance_bound(*arguments, 1e-4) == math.inf


def ratios_to_the_bound(recentre):
    """One row far in the logistic tail, where λ equals the curvature: the bound's worst case."""
    X, y = np.ones((1, 1)), np.ones(1)
    for score in 5.0, 8.0:
        l2 = math.exp(-score)
        objective = Objective(Logistic(), l2, X, y, 1)
        best = optimum("logistic", X, y, l2)
        for offset in -0.3, -0.1, 0.1, 0.3:
            anchor = Anchor(objective, best + offset, None)
            if recentre:
                anchor.settle(1e-12)
                anchor.recentre(objective)
            anchor.settle(1e-12)
            yield abs(anchor.theta - best)[0] / anchor.settle(0.1)


@pytest.mark.parametrize("recentre", [False, True])
def test_the_bound_holds_and_is_nearly_tight_in_its_worst_case(recentre):
    assert 0.6 < max(ratios_to_the_bound(recentre)) <= 1


def test_row_limits_are_reached_by_a_row_that_keeps_to_them():
    limits = RowLimits(
        [Span(slice(0, 3), 0.5, 1), Span(slice(3, 5), 0.5, 2), Span(slice(5, 6), 0.5, 1)]
    )
    weights = np.array([1.0, 7.0, 2.0, 3.0, 4.0, 10.0])
    assert limits.largest_score(weights) == pytest.approx(weights @ [0, 0.5, 0, 0.3, 0.4, 0.5])


@pytest.mark.parametrize("counts_rounding", [True, False])
def test_sums_whittled_from_a_million_rows_to_one_own_up_to_their_rounding(
    counts_rounding, sample, monkeypatch
):
    if not counts_rounding:
        for module in anchor_module, expansion, rounding:
            monkeypatch.setattr(module, "UNIT", 0.0)
    X, y = sample("ridge", 1_000_000, width=2)
    objective = Objective(Ridge(), 1e-6, X, y, len(y))
    best = optimum("ridge", X[:1], y[:1], 1e-6)
    anchor, sums = Anchor(objective, np.full(2, 3.0), None), Expansion(objective, best)
    for each in anchor, sums:
        each.absorb(X[:0:-1], y[:0:-1], -1, 1)
    anchor.settle(1e-12)
    assert (np.linalg.norm(anchor.theta - best) <= anchor.settle(1.0)) == counts_rounding
    assert (sums.distance - sums.resolution <= sums.resolution) == counts_rounding
