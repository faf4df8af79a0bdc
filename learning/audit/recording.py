"""The noise of real releases, recorded while a model lives through what a service puts it to."""

import math
from dataclasses import dataclass, replace

import numpy as np

from unlearnd.learning.arrays import Array
from unlearnd.learning.audit.lab import Lab
from unlearnd.learning.audit.subject import Changes, Subject, adding, deleting
from unlearnd.learning.methods.descent import Descent

_MOST_RELEASES = 20_000
_FEWEST_VALUES, _MOST_VALUES = 3000, 2_000_000
_STAGES = ("start", "retraining", "restart")


@dataclass(frozen=True)
class Recording:
    noise: Array  # a row for each release, in order
    needed: Array  # each release's σ
    cycle: int  # releases this far apart followed the same kind of event

    def pick(self, count: int, random: np.random.Generator) -> Array:
        """The noise of so many releases, all different if there are enough."""
        return random.choice(self.noise, count, replace=count > len(self.noise))


def record_noise(lab: Lab) -> Recording:
    """Release after each of a cycle of events, from a start, a clean retraining and a restart."""
    comers, kept = np.split(lab.random.permutation(len(lab.records.y)), [2])
    events: list[Changes] = [
        *(adding(lab.select([id])) for id in comers),
        *(deleting([id]) for id in comers),
        adding(lab.select(kept[:1])),
    ]
    if lab.config.privacy:  # it also releases when nothing has changed
        events.append({})
    load, brief = adding(lab.select(kept)), replace(lab, seconds=lab.seconds / len(_STAGES))
    noise, needed = [], []
    for stage in _STAGES:
        if stage != "retraining":
            subject = Subject(lab)
            subject.learner.apply(load)
        else:
            subject.learner.retrain()
        fewest, most = _cycles(subject, len(_STAGES) * len(events))
        for _ in brief.rounds(range(most), fewest):
            for changes in events:
                draw = subject.release(changes)
                noise.append((draw.published - draw.mean).ravel())
                needed.append(subject.needed_noise)
    return Recording(np.array(noise), np.array(needed), len(events))


def _cycles(subject: Subject, releases: int) -> tuple[int, int]:
    """The fewest and the most in each stage, if one in each makes so many releases."""
    values = releases * math.prod(subject.method.shape)
    slow = isinstance(subject.method, Descent)
    most = max(1, min(_MOST_RELEASES // releases, _MOST_VALUES // values))
    return 1 if slow else math.ceil(_FEWEST_VALUES / values), most
