import itertools
import sys

import mpmath
import numpy as np
import pytest
from dp_accounting import get_sigma_gaussian
from scipy.stats import kstest

from unlearnd.learning.convex.noise import Noise, gaussian_epsilon, gaussian_sigma
from unlearnd.schemas.errors import ConfigError

TARGETS = list(itertools.product([1e-6, 0.01, 1, 20, 1e4], [0.3, 1e-5, 1e-12, 1e-60]))


@mpmath.workdps(120)
def exact_delta(epsilon, sigma):
    half, scaled = 1 / (2 * mpmath.mpf(sigma)), mpmath.mpf(epsilon) * sigma
    return mpmath.ncdf(half - scaled) - mpmath.exp(epsilon) * mpmath.ncdf(-half - scaled)


@pytest.mark.parametrize(
    ("epsilon", "delta", "sigma"),
    [(1, 1e-5, 3.730631635), (0.1, 1e-6, 36.30469043), (4, 1e-5, 1.081161850)],
)
def test_golden_values(epsilon, delta, sigma):
    assert gaussian_sigma(epsilon, delta) == pytest.approx(sigma, rel=1e-9)
    assert get_sigma_gaussian(epsilon, delta) == pytest.approx(sigma, rel=1e-9)


@pytest.mark.parametrize(("epsilon", "delta"), TARGETS)
def test_sigma_is_safe_and_hardly_larger_than_the_least(epsilon, delta):
    sigma = gaussian_sigma(epsilon, delta)
    assert exact_delta(epsilon, sigma) <= delta < exact_delta(epsilon, sigma * (1 - 1e-6))


@pytest.mark.parametrize(("epsilon", "delta"), TARGETS)
def test_epsilon_inverts_sigma(epsilon, delta):
    assert gaussian_epsilon(1 / gaussian_sigma(epsilon, delta), delta) == pytest.approx(
        epsilon, rel=1e-6
    )


@pytest.mark.parametrize(("epsilon", "delta"), [(0, 1e-5), (1, 0), (1, 1), (np.nan, 0.1)])
def test_an_impossible_target_is_refused(epsilon, delta):
    with pytest.raises(ConfigError, match="epsilon"):
        gaussian_sigma(epsilon, delta)


@pytest.mark.parametrize("source", [{}, {"seed": 0}, {"private": True}], ids=str)
def test_every_source_is_gaussian_around_theta(source):
    theta = np.arange(6000.0).reshape(3, 2000)
    noised = Noise(**source).add(theta, 0.5)
    assert theta[0, 0] == 0
    assert kstest((noised - theta).ravel() / 0.5, "norm").pvalue > 1e-9


@pytest.mark.parametrize(("sigma", "decimals"), [(30, 6), (0.1, 6), (1e-4, 7), (1e-9, 12)])
def test_the_grid_is_far_finer_than_sigma(sigma, decimals):
    noised = Noise(0).add(np.zeros(100), sigma)
    assert np.array_equal(noised, noised.round(decimals))
    assert not np.array_equal(noised, noised.round(decimals - 1))


def test_only_a_seed_repeats():
    def draws(seed):
        return {Noise(seed).add(np.zeros(5), 1).tobytes() for _ in range(3)}

    assert (len(draws(0)), len(draws(None))) == (1, 3)


def test_private_noise_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "opendp", None)
    Noise()
    with pytest.raises(ConfigError, match=r"unlearnd\[private\]"):
        Noise(private=True)


def test_seeded_noise_is_numpys_on_the_grid_and_has_no_negative_zero():
    theta = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    assert np.array_equal(
        Noise(0).add(theta, 0.1), np.random.default_rng(0).normal(theta, 0.1).round(6)
    )
    noised = Noise(0).add(np.zeros(100_000), 1e-3)
    assert (noised == 0).any()
    assert not np.signbit(noised[noised == 0]).any()
