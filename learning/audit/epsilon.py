"""A lower bound on ε, from trying to tell unlearned models from retrained ones.

The tester plants outliers where the other records say least, has them deleted, and keeps the
attempt that left the releases farthest from a retraining. Knowing both models, it looks along the
line between them: for Gaussian noise no test is stronger. Each trial takes its noise from a
recorded release.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from unlearnd.learning.audit.audited_model import (
    JOINT_RELEASES,
    TRAINING_SHARE,
    AuditedModel,
    adding,
    by_influence,
    deleting,
)
from unlearnd.learning.audit.outliers import outliers
from unlearnd.learning.audit.recording import Recording
from unlearnd.learning.audit.setup import CONFIDENCE, AuditSetup, at_least, at_most
from unlearnd.learning.convex.arrays import Array
from unlearnd.learning.convex.noise import gaussian_epsilon
from unlearnd.learning.convex.paper.distributed import Distributed

_FEWEST_SCORES = 4000
_ROUNDING = 1e-9  # of the distance that the noise hides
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
    releases: int  # that the promise covers together
    distance: float  # that the attempt left in those together, as a share of what the noise hides
    largest: float  # the farthest single release of any attempt, as a share of Δ
    retrained_cleanly: bool | None  # after those releases, in every attempt; None if not owed
    bound: Bound
    # Controls, which show what the same test finds when the guarantee is broken on purpose.
    if_deletion_ignored: float
    if_tenth_of_noise: float
    passed: bool


class _Attempt(NamedTuple):
    copies: int
    pull: Array  # the model with the outliers, less the retrained one
    trace: Array  # the same after their deletion, summed over the releases
    releases: int
    length: float  # Gaussian releases compose by squares, so they are like one at this distance
    distance: float  # `length`, as a share of what the noise hides
    largest: float  # the farthest single release, as a share of Δ
    retrained_cleanly: bool | None


def attack(setup: AuditSetup, recording: Recording) -> EpsilonTest:
    attempts = list(_plant_and_delete(setup))
    best = max(attempts, key=lambda attempt: attempt.distance)
    largest = max(attempt.largest for attempt in attempts)
    pull = max((attempt.pull for attempt in attempts), key=lambda v: float(np.linalg.norm(v)))
    clean = best.retrained_cleanly and all(attempt.retrained_cleanly for attempt in attempts)
    bound = _test(setup, recording.noise, best.trace, best.length)
    ignored = _test(setup, recording.noise, pull, float(np.linalg.norm(pull)))
    near_enough = best.distance <= 1 and largest <= 1
    return EpsilonTest(
        attempts=len(attempts),
        copies=best.copies,
        releases=best.releases,
        distance=best.distance,
        largest=largest,
        retrained_cleanly=clean,
        bound=bound,
        if_deletion_ignored=ignored.epsilon,
        if_tenth_of_noise=_test(setup, recording.noise / 10, best.trace, best.length).epsilon,
        passed=bound.epsilon <= setup.config.epsilon and near_enough and clean is not False,
    )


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


def _plant_and_delete(setup: AuditSetup) -> Iterator[_Attempt]:
    audited = AuditedModel(setup)
    audited.add(setup.records)
    learner, method = audited.learner, audited.method
    budget = setup.config.privacy.releases if setup.config.privacy else math.inf
    together = int(min(JOINT_RELEASES, budget)) if method.scope == "all" else 1
    fresh = method.secret().copy()  # a clean retraining must end at this very point
    targets: dict[float, Array] = {}
    stand_in = int(by_influence(setup, audited)[-1])
    ordinary = adding(setup.select([stand_in]))
    for planted in setup.rounds(outliers(setup, method, stand_in)):
        audited.add(planted)
        learner.retrain()  # so that the outliers are in every part of the secret state
        before, retrains = method.secret().copy(), learner.vitals().retrains
        first = audited.release(ordinary if stand_in in planted.ids else deleting(planted.ids))
        if method.l2 not in targets or isinstance(method, Distributed):
            targets[method.l2] = audited.retrained(setup.records)
        retrained = targets[method.l2]
        trace = first.mean - retrained
        lengths = [float(np.linalg.norm(trace))]
        while len(lengths) < together:
            difference = audited.release(ordinary).mean - retrained
            lengths.append(float(np.linalg.norm(difference)))
            trace += difference
        clean = None
        if together == JOINT_RELEASES < budget:
            last = audited.release(ordinary).mean
            left, apart = (
                np.linalg.norm(last - aim) / audited.hidden for aim in (retrained, fresh)
            )
            near = bool(left <= TRAINING_SHARE / (1 - TRAINING_SHARE) and apart <= _ROUNDING)
            clean = near and learner.vitals().retrains > retrains
        pull, length = before - retrained, math.hypot(*lengths)
        distance, largest = length / audited.hidden, max(lengths) / method.tolerance
        yield _Attempt(len(planted.ids), pull, trace, together, length, distance, largest, clean)


def _test(setup: AuditSetup, noise: Array, line: Array, length: float) -> Bound:
    """Tell apart two models that are `length` apart along `line`, under this noise."""
    # Where releases are too few, their noise at right angles to the line makes up the trials.
    releases, parameters = noise.shape
    more = min(parameters, math.ceil(_FEWEST_SCORES / releases)) - 1
    directions = np.column_stack([line.ravel(), setup.random.normal(size=(parameters, more))])
    scores = setup.random.permutation((noise @ np.linalg.qr(directions).Q).ravel())
    trials = len(scores) * 9 // 20
    unlearned, retrained, pilot = np.split(scores, [trials, 2 * trials])
    centre, spread = pilot.mean(), max(float(pilot.std()), length / 1000) or 1.0
    return lower_bound(
        (unlearned + length - centre) / spread,
        (retrained - centre) / spread,
        length / spread / 2 + _THRESHOLDS,
        setup.config.delta,
    )
