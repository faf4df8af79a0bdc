"""How far each release's secret model is from a true retraining."""

import math
from dataclasses import dataclass

import numpy as np

from unlearnd.learning.audit.audited_model import AuditedModel, by_influence
from unlearnd.learning.audit.setup import AuditSetup

DELETIONS = 40


@dataclass(frozen=True)
class Deletion:
    influential: bool  # or else chosen at random
    distance: float  # measured
    bound: float  # what the method had proved
    tolerance: float  # Δ


@dataclass(frozen=True)
class Distances:
    deletions: list[Deletion]
    largest: float  # as a share of Δ
    hidden: float  # the distance that the noise hides: Δ, or with privacy often far more
    joint: float | None  # for scope = "all": the root of the summed squares, as a share of `hidden`
    passed: bool


def measure_distances(setup: AuditSetup) -> Distances:
    """Delete influential and random records in turn, with a release after each."""
    audited = AuditedModel(setup)
    audited.add(setup.records)
    method, remaining = audited.method, by_influence(setup, audited).tolist()
    deletions = []
    for turn in setup.rounds(range(min(DELETIONS, len(remaining) // 2)), least=2):
        influential = turn % 2 == 0
        audited.delete([remaining.pop(0 if influential else setup.random.integers(len(remaining)))])
        error = audited.release().mean - audited.retrained(setup.select(remaining))
        distance = float(np.linalg.norm(error))
        deletions.append(Deletion(influential, distance, method.bound, method.tolerance))
    largest = max(deletion.distance / deletion.tolerance for deletion in deletions)
    joint = None
    if method.scope == "all":
        farthest = sorted((deletion.distance for deletion in deletions), reverse=True)
        seen = setup.config.privacy.releases if setup.config.privacy else DELETIONS
        joint = math.hypot(*farthest[:seen]) / audited.hidden
    passed = largest <= 1 and (joint or 0) <= 1
    return Distances(deletions, largest, audited.hidden, joint, passed)
