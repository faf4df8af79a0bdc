"""How far each release's secret model is from a true retraining."""

import math
from dataclasses import dataclass

import numpy as np

from unlearnd.learning.audit.lab import Lab
from unlearnd.learning.audit.subject import Subject, by_influence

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


def measure_distances(lab: Lab) -> Distances:
    """Delete influential and random records in turn, with a release after each."""
    subject = Subject(lab)
    subject.add(lab.records)
    method, remaining = subject.method, by_influence(lab, subject).tolist()
    deletions = []
    for turn in lab.rounds(range(min(DELETIONS, len(remaining) // 2)), least=2):
        influential = turn % 2 == 0
        subject.delete([remaining.pop(0 if influential else lab.random.integers(len(remaining)))])
        error = subject.release().mean - subject.retrained(lab.select(remaining))
        distance = float(np.linalg.norm(error))
        deletions.append(Deletion(influential, distance, method.bound, method.tolerance))
    largest = max(deletion.distance / deletion.tolerance for deletion in deletions)
    joint = None
    if method.scope == "all":
        farthest = sorted((deletion.distance for deletion in deletions), reverse=True)
        seen = lab.config.privacy.releases if lab.config.privacy else DELETIONS
        joint = math.hypot(*farthest[:seen]) / subject.hidden
    passed = largest <= 1 and (joint or 0) <= 1
    return Distances(deletions, largest, subject.hidden, joint, passed)
