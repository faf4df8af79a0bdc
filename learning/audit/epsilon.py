"""A lower bound on ε, from trying to tell unlearned models from retrained ones.

The tester plants outliers where the other records say least, has them deleted, and keeps the
attempt that left the secret model farthest from a retraining. Knowing both models, it projects
fresh releases of each on the line between them: for Gaussian noise no test is stronger.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from scipy.stats import chi2

from unlearnd.learning.arrays import Array
from unlearnd.learning.audit.lab import (
    CONFIDENCE,
    Draw,
    Lab,
    Subject,
    at_least,
    at_most,
    by_influence,
)
from unlearnd.learning.audit.outliers import outliers
from unlearnd.learning.audit.reference import target
from unlearnd.learning.methods.distributed import Distributed
from unlearnd.learning.noise import gaussian_epsilon, gaussian_sigma

_JOINT_RELEASES = 100  # that the tester sees together, for scope = "all"
_MOST_TRIALS = 50_000
_MOST_VALUES, _MOST_PRIVATE_VALUES = 5_000_000, 10_000  # OpenDP's sampler is far slower
_THRESHOLDS = np.arange(7) / 2  # in standard deviations above the midpoint


@dataclass(frozen=True)
class Bound:
    epsilon: float  # for Gaussian noise, or `assumption_free` if that is larger
    assumption_free: float  # from the definition alone
    trials: int  # for each model
    edges: list[float]  # of a histogram of the test's scores, in standard deviations
    unlearned: list[int]
    retrained: list[int]


@dataclass(frozen=True)
class EpsilonTest:
    attempts: int
    copies: int  # of the outlier, in the attempt that was kept
    releases: int  # in one trial
    distance: float  # that the attempt left in those releases together, as a share of Δ
    bound: Bound
    # Controls, which show what the same test finds when the guarantee is broken on purpose.
    if_deletion_ignored: float
    if_tenth_of_noise: float
    passed: bool


@dataclass(frozen=True)
class NoiseTest:
    measured: float
    needed: float  # what the releases claim, or what it takes to hide Δ if that is more
    samples: int
    passed: bool


class _Attempt(NamedTuple):
    copies: int
    before: Array
    after: Draw  # its mean has a row for each release that the promise covers together
    retrained: Array
    tolerance: float
    claimed_sigma: float

    @property
    def distance(self) -> float:
        return float(np.linalg.norm(self.after.mean - self.retrained)) / self.tolerance

    @property
    def pull(self) -> float:
        return float(np.linalg.norm(self.before - self.retrained))


def attack(lab: Lab) -> tuple[EpsilonTest, NoiseTest]:
    subject = Subject(lab)
    attempts = _plant_and_delete(lab, subject)
    best = loudest = next(attempts)
    count = 1
    for attempt in attempts:
        best = max(best, attempt, key=attrgetter("distance"))
        loudest = max(loudest, attempt, key=attrgetter("pull"))
        count += 1
    bound = _test(lab, subject, best.after, best.retrained)
    ignored = _test(lab, subject, Draw(loudest.before, loudest.after.sigma), loudest.retrained)
    quiet = _test(lab, subject, Draw(best.after.mean, best.after.sigma / 10), best.retrained)
    test = EpsilonTest(
        attempts=count,
        copies=best.copies,
        releases=len(best.after.mean),
        distance=best.distance,
        bound=bound,
        if_deletion_ignored=ignored.epsilon,
        if_tenth_of_noise=quiet.epsilon,
        passed=bound.epsilon <= lab.config.epsilon and best.distance <= 1,
    )
    return test, _measure_noise(lab, subject, best)


def lower_bound(unlearned: Array, retrained: Array, thresholds: Array, delta: float) -> Bound:
    """The largest ε that these scores prove. The thresholds must not come from the same scores."""
    trials, risk = len(unlearned), (1 - CONFIDENCE) / (2 * len(thresholds))
    plain = shift = 0.0
    for threshold in thresholds:
        hits = at_least(int((unlearned > threshold).sum()), trials, risk)
        alarms = at_most(int((retrained > threshold).sum()), trials, risk)
        if hits - delta > alarms:
            plain = max(plain, math.log((hits - delta) / alarms))
            shift = max(shift, float(ndtri(hits) - ndtri(alarms)))
    edges = np.histogram_bin_edges([unlearned, retrained], bins=48)
    counts = [np.histogram(scores, edges)[0].tolist() for scores in (unlearned, retrained)]
    return Bound(max(plain, gaussian_epsilon(shift, delta)), plain, trials, edges.tolist(), *counts)


def _plant_and_delete(lab: Lab, subject: Subject) -> Iterator[_Attempt]:
    method, privacy = subject.method, lab.config.privacy
    subject.add(lab.records)
    releases = _JOINT_RELEASES if method.scope == "all" else 1
    releases = min(releases, privacy.releases) if privacy else releases
    targets: dict[float, Array] = {}
    stand_in = int(by_influence(lab, subject)[-1])
    ordinary = lab.select([stand_in])
    for planted in lab.rounds(outliers(lab, method, stand_in)):
        subject.add(planted)
        subject.model.retrain()  # so that the outliers are in every part of the secret state
        before = method.secret().copy()
        if stand_in in planted.ids:
            subject.add(ordinary)
        else:
            subject.delete(planted.ids)
        draws = [subject.release()]
        while len(draws) < releases:
            subject.add(ordinary)  # a change that moves nothing, but earns fresh noise
            draws.append(subject.release())
        if method.l2 not in targets or isinstance(method, Distributed):
            targets[method.l2] = target(method, lab.records)
        after = Draw(np.array([draw.mean for draw in draws]), min(draw.sigma for draw in draws))
        yield _Attempt(
            len(planted.ids), before, after, targets[method.l2], method.tolerance, method.sigma
        )


def _test(lab: Lab, subject: Subject, unlearned: Draw, retrained: Array) -> Bound:
    retrained = np.broadcast_to(retrained, unlearned.mean.shape)
    # Noise is drawn only for the coordinates that carry the difference.
    difference = (unlearned.mean - retrained).ravel()
    order = np.argsort(-np.abs(difference))
    carried = np.cumsum(difference[order] ** 2)
    most_values = _most_values(lab)
    kept = order[: min(np.searchsorted(carried, 0.99 * carried[-1]) + 1, most_values // 500)]
    trials = min(_MOST_TRIALS, most_values // len(kept))
    length = float(np.linalg.norm(difference[kept]))
    direction = difference[kept] / length if length else np.ones(1)
    origin = retrained.ravel()[kept]

    def scores(mean: Array, count: int) -> Array:
        releases = subject.repeat(Draw(mean.ravel()[kept], unlearned.sigma), count)
        return np.asarray((releases - origin) @ direction)

    spread = float(scores(retrained, trials // 10).std()) or length or 1.0
    return lower_bound(
        scores(unlearned.mean, trials) / spread,
        scores(retrained, trials) / spread,
        length / spread / 2 + _THRESHOLDS,
        lab.config.delta,
    )


def _measure_noise(lab: Lab, subject: Subject, attempt: _Attempt) -> NoiseTest:
    hiding = attempt.tolerance * gaussian_sigma(lab.config.epsilon, lab.config.delta)
    needed = max(attempt.claimed_sigma, hiding)
    draw = Draw(attempt.after.mean[0], attempt.after.sigma)
    noise = subject.repeat(draw, math.ceil(_most_values(lab) / 10 / draw.mean.size)) - draw.mean
    measured = float(np.sqrt(np.mean(noise**2)))
    least = needed * math.sqrt(chi2.ppf(1e-6, noise.size) / noise.size)
    return NoiseTest(measured, needed, noise.size, passed=measured >= least)


def _most_values(lab: Lab) -> int:
    return _MOST_PRIVATE_VALUES if lab.config.privacy and not lab.seeded else _MOST_VALUES
