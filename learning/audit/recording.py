"""The noise of real releases, recorded while a model lives through what a service puts it to."""

import math
from dataclasses import dataclass, replace

import numpy as np

from unlearnd.learning.audit.audited_model import AuditedModel, Changes, adding, deleting
from unlearnd.learning.audit.setup import AuditSetup
from unlearnd.learning.convex.arrays import Array
from unlearnd.learning.convex.paper.descent import Descent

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


def record_noise(setup: AuditSetup) -> Recording:
    """Release after each of a cycle of events, from a start, a clean retraining and a restart."""
    comers, kept = np.split(setup.random.permutation(len(setup.records.y)), [2])
    events: list[Changes] = [
        *(adding(setup.select([id])) for id in comers),
        *(deleting([id]) for id in comers),
        adding(setup.select(kept[:1])),
    ]
    if setup.config.privacy:  # it also releases when nothing has changed
        events.append({})
    load, brief = adding(setup.select(kept)), replace(setup, seconds=setup.seconds / len(_STAGES))
    noise, needed = [], []
    for stage in _STAGES:
        if stage != "retraining":
            audited = AuditedModel(setup)
            audited.learner.apply(load)
        else:
            audited.learner.retrain()
        fewest, most = _cycles(audited, len(_STAGES) * len(events))
        for _ in brief.rounds(range(most), fewest):
            for changes in events:
                draw = audited.release(changes)
                noise.append((draw.published - draw.mean).ravel())
                needed.append(audited.needed_noise)
    return Recording(np.array(noise), np.array(needed), len(events))


def _cycles(audited: AuditedModel, releases: int) -> tuple[int, int]:
    """The fewest and the most in each stage, if one in each makes so many releases."""
    values = releases * math.prod(audited.method.shape)
    slow = isinstance(audited.method, Descent)
    most = max(1, min(_MOST_RELEASES // releases, _MOST_VALUES // values))
    return 1 if slow else math.ceil(_FEWEST_VALUES / values), most
