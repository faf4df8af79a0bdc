"""Whether recorded noise is what the proof needs: independent Gaussians with at least its σ.

Each check is a tail bound that holds at any sample size, so honest noise fails one of them with
probability `FALSE_ALARM` at most. All but the first ignore the scale, so a fault names its cause.
"""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import correlate
from scipy.stats import chi2, kstest

from unlearnd.learning.audit.recording import Recording
from unlearnd.learning.convex.arrays import Array

FALSE_ALARM = 1e-6

_RISK = FALSE_ALARM / 20  # of one bound; there are 10, and `_repeats` takes up to 3 such shares
_GRID = 1e-3  # releases are rounded to at most this share of σ

Fault: TypeAlias = Literal["faint", "repeated", "correlated", "not_gaussian"]


@dataclass(frozen=True)
class NoiseTest:
    measured: float
    needed: float  # what the releases state, or what their promises take if that is more
    least: float  # below this, sampling error is no excuse for `measured`
    samples: int
    releases: int
    faults: list[Fault]
    passed: bool


def check_noise(recording: Recording) -> NoiseTest:
    noise = recording.noise / recording.needed[:, None]
    spread = math.sqrt(np.mean(noise**2))
    checks: dict[Fault, bool] = {"faint": _faint(noise, recording.cycle)}
    if spread > _GRID:  # or there is only rounding to look at
        # The true σ lies between these two, whether or not it is the one that is needed.
        low, high = (spread / _chance_spread(noise.size, p) for p in (1 - _RISK, _RISK))
        checks |= {
            "repeated": _repeats(noise.ravel()),
            "correlated": _echoes(noise.ravel()) or _lopsided(noise, low, high),
            "not_gaussian": _misshapen(noise.ravel(), low, high),
        }
    faults = [fault for fault, found in checks.items() if found]
    needed = float(recording.needed.max())
    return NoiseTest(
        measured=spread * needed,
        needed=needed,
        least=needed * (_chance_spread(noise.size, _RISK) - _GRID),
        samples=noise.size,
        releases=len(noise),
        faults=faults,
        passed=not faults,
    )


def _chance_spread(values: int, probability: float) -> float:
    """The root mean square that so many standard Gaussians fall below with this probability."""
    return math.sqrt(chi2.ppf(probability, values) / values)


def _faint(noise: Array, cycle: int) -> bool:
    """Too little overall, after one kind of event, in one release, or on one parameter."""
    squares = noise.reshape(-1, cycle, noise.shape[1]) ** 2
    for axes in (0, 1, 2), (0, 2), (2,), (0, 1):
        means = squares.mean(axis=axes)
        least = _chance_spread(noise.size // means.size, _RISK / means.size) - _GRID
        if math.sqrt(means.min()) < least:
            return True
    return False


def _repeats(values: Array) -> bool:
    """Whether a run of 16 values comes twice, going by the sixteenth of the ranks that each is in.

    Two runs agree by chance once in 2⁶⁴, and a recording has about 2⁴¹ pairs at most.
    """
    edges = np.quantile(values, np.arange(1, 16) / 16)
    digits = np.searchsorted(edges, values).astype(np.uint64)
    runs = sliding_window_view(digits, 16) @ 16 ** np.arange(16, dtype=np.uint64)
    return len(np.unique(runs)) < len(runs)


def _echoes(values: Array) -> bool:
    """Whether signs agree or disagree too often at some lag, within a release or between two.

    At one lag the products of independent signs are fair coins, so Hoeffding's bound applies.
    """
    signs, count = np.sign(values), len(values)
    agreement = correlate(signs, signs, method="fft")[: count - 1]
    pairs = np.arange(1, count)
    return bool((agreement**2 > 2 * pairs * math.log(2 * count / _RISK)).any())


def _lopsided(noise: Array, low: float, high: float) -> bool:
    """Whether some mix of the parameters, or of the releases, has too little noise or too much.

    The singular values of an m × n Gaussian matrix lie within t of the range √m ± √n, but for a
    chance of exp(−t²/2) at each end (Davidson and Szarek).
    """
    short, long = np.sqrt(sorted(noise.shape))
    margin = short + math.sqrt(-2 * math.log(_RISK))
    strengths = np.linalg.svdvals(noise)
    return bool(strengths[0] > high * (long + margin) or strengths[-1] < low * (long - margin))


def _misshapen(values: Array, low: float, high: float) -> bool:
    """The Kolmogorov-Smirnov test, with the bound of Dvoretzky, Kiefer and Wolfowitz."""
    chance = math.sqrt(math.log(2 / _RISK) / (2 * len(values)))
    unknown_scale = math.log(high / low) / 4  # x·φ(x) is below 1/4
    gap = kstest(values / low, "norm", method="asymp").statistic
    return bool(gap > chance + unknown_scale + _GRID)
