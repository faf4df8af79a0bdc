"""The checks on recorded noise, with noise that is made here to be right or wrong in one way."""

import numpy as np
import pytest
from scipy.signal import lfilter

from unlearnd.learning.audit import noise as checks
from unlearnd.learning.audit.noise import check_noise
from unlearnd.learning.audit.recording import Recording


def faults(noise):
    return check_noise(Recording(noise, np.ones(len(noise)), cycle=5)).faults


@pytest.mark.parametrize("shape", [(15, 2), (15, 3000), (100, 100), (20_000, 2), (2000, 100)])
def test_honest_noise_passes_on_the_coarsest_grid_of_a_release(shape):
    random = np.random.default_rng(0)
    for _ in range(3):
        theta = random.normal(size=shape[1])
        assert faults(random.normal(theta, size=shape).round(3) - theta) == []


def test_false_alarms_stay_within_the_risk_that_is_set(monkeypatch):
    monkeypatch.setattr(checks, "_RISK", 0.1 / 20)
    random = np.random.default_rng(0)
    assert 0 < sum(bool(faults(random.normal(size=(50, 8)))) for _ in range(300)) <= 30


def scaled(place, factor):
    def scale(noise):
        noise[place] *= factor
        return noise

    return scale


def one_release_again(noise):
    noise[777] = noise[30]
    return noise


CHEATS = {
    "a little too little": (lambda noise: 0.97 * noise, "faint"),
    "less after one kind of event": (scaled(np.s_[2::5], 0.93), "faint"),
    "none in one release": (scaled(np.s_[500], 0), "faint"),
    "less on one parameter": (scaled(np.s_[:, -1], 0.8), "faint"),
    "one release again": (one_release_again, "repeated"),
    "a stream that starts over": (
        lambda noise: np.resize(noise.flat[:39_000], noise.shape),
        "repeated",
    ),
    "a part that never changes": (lambda noise: 0.9 * noise + 0.19**0.5 * noise[0], "correlated"),
    "a drift": (lambda noise: lfilter([0.99**0.5], [1, -0.1], noise, axis=0), "correlated"),
    "opposite pairs": (lambda noise: np.vstack([noise[:1000], -noise[:1000]]), "correlated"),
    "neighbours share": (lambda noise: (noise + np.roll(noise, 1, 1)) / 2**0.5, "correlated"),
    "none along one line": (lambda noise: 1.03 * (noise.T - noise.mean(1)).T, "correlated"),
    "two values only": (np.sign, "not_gaussian"),
    "no tails": (lambda noise: 1.14 * noise.clip(-1.5, 1.5), "not_gaussian"),
}


@pytest.mark.parametrize(("cheat", "fault"), CHEATS.values(), ids=CHEATS)
def test_wrong_noise_gets_its_fault(cheat, fault):
    assert fault in faults(cheat(np.random.default_rng(0).normal(size=(2000, 20))))


@pytest.mark.parametrize(("factor", "expected"), [(0, ["faint"]), (0.1, ["faint"]), (10, [])])
def test_the_scale_alone_is_no_other_fault(factor, expected):
    assert faults(factor * np.random.default_rng(0).normal(size=(200, 20))) == expected
