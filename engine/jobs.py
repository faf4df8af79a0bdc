"""A learner's slow work, packed up so that a driver can run it in a thread.

Every job but `WriteReceipts` first takes the unlearning step for the changes so far. A plain `Job`
does only that.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from unlearnd.engine.documents import EarlyReceipts, NoisedModel
from unlearnd.engine.erasure import Round
from unlearnd.learning.learner import Learner, Uncertified, Vitals
from unlearnd.schemas.outputs import Release


@dataclass
class Step:
    """The changes that a learner has yet to see. Those that queue up share one solve."""

    changes: dict[bytes, Any] = field(default_factory=dict)  # id -> example, or None to delete
    ops: Counter[str] = field(default_factory=Counter)  # how many events of each kind made them
    # The examples among them that the latest release never learned. Only those are a fair test.
    unseen: dict[bytes, Any] = field(default_factory=dict)


@dataclass(repr=False)
class JobDone:
    model: str
    result: Any = None  # of the job's own task
    seconds: float = 0.0  # that the task took
    step_seconds: float | None = None  # None if there was no step to take
    scored: int = 0  # new records that the latest release predicted before they were learned
    prediction_error: float = 0.0  # summed over them
    vitals: Vitals = field(default_factory=Vitals)
    notices: list[str] = field(default_factory=list)


@dataclass(repr=False)  # a repr would show records
class Job:
    model: str
    learner: Learner[Any] | None  # None for a model that has left the config
    step: Step
    release: Release | None  # the latest, if the learner can score it

    def run(self, stopwatch: Callable[[], float] = lambda: 0.0) -> JobDone:
        done, changes = JobDone(self.model), self.step.changes
        if (learner := self.learner) is None:
            return done
        if self.release and (unseen := list(self.step.unseen.values())):
            done.scored = len(unseen)
            done.prediction_error = learner.prediction_error(self.release, unseen)
        if changes:
            started = stopwatch()
            learner.apply(changes)
            done.step_seconds = stopwatch() - started
        started = stopwatch()
        done.result = self._task(learner)
        done.seconds = stopwatch() - started
        done.vitals, done.notices = learner.vitals(), learner.take_notices()
        return done

    def _task(self, learner: Learner[Any]) -> object:
        return None


@dataclass(repr=False)
class Noise(Job):
    """Certifies and noises the model for its next version."""

    withdrawing: bool = False  # the schedule has ruled a release out, so no noise may be drawn

    def _task(self, learner: Learner[Any]) -> NoisedModel | str | None:
        """The model, or the reason why it cannot be certified. None if `withdrawing`."""
        if self.withdrawing:
            return None
        try:
            return NoisedModel(learner.release_fields(), learner.guarantee)
        except Uncertified as error:
            return str(error)


@dataclass(repr=False)
class WriteReceipts(Job):
    """Follows `Noise` where many receipts wait. A driver may sign them before it reports back."""

    receipts: EarlyReceipts

    def run(self, stopwatch: Callable[[], float] = lambda: 0.0) -> JobDone:
        self.receipts.made.unsigned += self.receipts.fill_in()
        return super().run(stopwatch)


@dataclass(repr=False)
class Retrain(Job):
    """Rebuilds the secret state, which holds traces of deleted records until then."""

    rounds: list[Round] = field(default_factory=list)  # that wait for it

    def _task(self, learner: Learner[Any]) -> None:
        learner.retrain()


class MeasureError(Job):
    """Finds how much worse the latest release is than the best model for the current records."""

    def _task(self, learner: Learner[Any]) -> float | None:
        return learner.excess_loss(self.release) if self.release else None


class MeasureRetraining(Job):
    """Trains a throwaway model from scratch, so that dashboards can show what that costs."""

    def _task(self, learner: Learner[Any]) -> None:
        learner.train_throwaway()
