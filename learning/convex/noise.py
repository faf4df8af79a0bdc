"""Gaussian noise: how much a guarantee needs, and where it comes from."""

import math
import os
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.special import log_ndtr, ndtri

from unlearnd.learning.convex.arrays import Array
from unlearnd.schemas.errors import ConfigError

_ROUNDING = 2.0**-48  # a generous bound on the relative error of one special function


def default_noise(classifies: bool) -> float:
    return 0.1 if classifies else 0.01


def gaussian_delta(epsilon: float, shift: float) -> float:
    """The least δ for two unit Gaussians whose means are `shift` apart, rounded up.

    Balle and Wang (2018), Theorem 8: Φ(shift/2 − ε/shift) − e^ε·Φ(−shift/2 − ε/shift).
    """
    if shift == 0:
        return 0.0
    inside = float(log_ndtr(shift / 2 - epsilon / shift))
    outside = float(log_ndtr(-shift / 2 - epsilon / shift))
    if inside == -math.inf:
        return 0.0
    # The two terms nearly cancel, so their rounding errors are added to the difference.
    slack = _ROUNDING * (1 + epsilon - inside - outside)
    return math.exp(inside) * -math.expm1(min(epsilon + outside - inside, 0.0) - slack)


@lru_cache(maxsize=256)
def gaussian_sigma(epsilon: float, delta: float) -> float:
    """The least σ that hides a shift of length 1 at (ε, δ), rounded up."""
    if not (0 < epsilon < math.inf and 0 < delta < 1):
        raise ConfigError(f"need epsilon > 0 and 0 < delta < 1, not {epsilon} and {delta}")
    sigma = _least(lambda sigma: gaussian_delta(epsilon, 1 / sigma) <= delta)
    if sigma == math.inf:
        raise ConfigError(f"no noise is enough for epsilon = {epsilon}, delta = {delta}: raise one")
    return sigma


def gaussian_epsilon(shift: float, delta: float) -> float:
    """The least ε for two unit Gaussians whose means are `shift` apart, rounded up."""
    if gaussian_delta(0.0, shift) <= delta:
        return 0.0
    return _least(lambda epsilon: gaussian_delta(epsilon, shift) <= delta)


def _least(is_safe: Callable[[float], bool]) -> float:
    """Bisect by hand: a library's root finder may stop on the unsafe side."""
    unsafe, safe = 1e-100, 1e100
    if not is_safe(safe):
        return math.inf
    while unsafe < (middle := math.sqrt(unsafe * safe)) < safe:
        if is_safe(middle):
            safe = middle
        else:
            unsafe = middle
    return safe


class Noise:
    """A source of Gaussian noise. A seed makes it predictable, which voids every guarantee."""

    def __init__(self, seed: int | None = None, private: bool = False) -> None:
        self._perturb: Callable[[Array, float], Array]
        if seed is not None:
            self._perturb = np.random.default_rng(seed).normal
        elif private:
            self._perturb = _load_opendp()
        else:
            self._perturb = _system_gaussian

    def add(self, theta: Array, sigma: float) -> Array:
        """A noised copy, on a decimal grid that hides the low bits and keeps releases short."""
        # Not at the top, since commands that only price noise should not wait for Numba.
        from unlearnd.learning.convex.kernels import round_in_place

        decimals = max(6, math.ceil(3 - math.log10(sigma)))
        noised = self._perturb(theta.ravel(), sigma)
        round_in_place(noised, decimals)
        return noised.reshape(theta.shape)


def _system_gaussian(theta: Array, sigma: float) -> Array:
    """Inverse-CDF sampling from the operating system, so no generator state can replay it."""
    signed = np.frombuffer(os.urandom(8 * theta.size), np.int64) + 0.5
    # Both tails come from probabilities near 0, where float64 keeps all of the random bits.
    noise: Array = np.copysign(ndtri(np.abs(signed) * 2.0**-64), signed)
    return theta + sigma * noise


def _load_opendp() -> Callable[[Array, float], Array]:
    """OpenDP samples in exact arithmetic, so floating point leaks nothing about the mean."""
    try:
        from opendp import domains, measurements, metrics, mod
    except ImportError:
        raise ConfigError("privacy needs OpenDP: pip install 'unlearnd[private]'") from None
    mod.enable_features("contrib")
    vectors = domains.vector_domain(domains.atom_domain(T=float, nan=False))

    def perturb(theta: Array, sigma: float) -> Array:
        gaussian = measurements.make_gaussian(vectors, metrics.l2_distance(T=float), sigma)
        return np.array(gaussian(theta.tolist()), np.float64)

    return perturb
