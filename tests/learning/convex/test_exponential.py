"""Our own eˣ against mpmath. The allowances for rounding assume 4 units in the last place."""

import math

import mpmath
import numpy as np
import pytest

from unlearnd.learning.convex import kernels
from unlearnd.learning.convex.exponential import exp


def arguments():
    random = np.random.default_rng(0)
    seams = (np.arange(-1021, 1021) + 0.5) * math.log(2)  # where the series is at its worst
    tiny = random.choice([-1, 1], 500) * 10.0 ** random.uniform(-300, 0, 500)
    return np.concatenate([seams, tiny, random.uniform(-708, 708, 2000), random.normal(0, 5, 2000)])


@mpmath.workprec(120)
def worst_units(found, exact):
    return max(abs(ours - true) / math.ulp(true) for ours, true in zip(found, exact, strict=True))


@mpmath.workprec(120)
def test_it_is_within_two_units_in_the_last_place():
    x = arguments().tolist()
    assert worst_units(map(exp, x), map(mpmath.exp, x)) < 2


@mpmath.workprec(120)
def test_the_vector_loops_are_as_exact():
    x = arguments()
    odds, labels = [mpmath.exp(-score) for score in x.tolist()], np.zeros(len(x))
    slopes = kernels.slopes(kernels.LOGISTIC, 1.0, x, labels).tolist()
    curvatures = kernels.curvatures(kernels.LOGISTIC, 1.0, x, labels).tolist()
    assert worst_units(slopes, [1 / (1 + e) for e in odds]) < 4
    assert worst_units(curvatures, [e / (1 + e) ** 2 for e in odds]) < 8


@pytest.mark.parametrize("far", [709.0, 1e4, 1e300, math.inf])
def test_far_scores_have_the_slopes_of_their_limits(far):
    slopes = kernels.slopes(kernels.LOGISTIC, 1.0, np.tile([far, -far], 20), np.zeros(40))
    assert slopes == pytest.approx([1, 0] * 20, rel=0, abs=1e-300)


def test_nan_stays_nan():
    assert math.isnan(exp(math.nan))
    assert np.isnan(kernels.slopes(kernels.LOGISTIC, 1.0, np.full(40, np.nan), np.zeros(40))).all()
