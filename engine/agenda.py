"""Which job a model's learner does next. It does one at a time."""

import math

from unlearnd.engine import schedule
from unlearnd.engine.documents import EarlyReceipts
from unlearnd.engine.erasure import Round
from unlearnd.engine.inputs import Now
from unlearnd.engine.jobs import (
    Job,
    JobDone,
    MeasureError,
    MeasureRetraining,
    Noise,
    Retrain,
    Step,
    WriteReceipts,
)
from unlearnd.engine.model import Model

MAX_BACKLOG = 50_000  # changes and requests that may queue behind a job before events wait too
_MANY_RECEIPTS = 256  # so many would hold up other events, if their commit had to sign them
# A step has a fixed cost, and takes the GIL from the events. So during a load, changes gather.
_LARGE_STEP = 1000  # changes
_PAUSE_AFTER_LARGE_STEP = 0.1  # seconds; a version does not wait for it
_MEASURE_EVERY = 1.0  # seconds, at least
_MEASURING_SHARE = 0.02  # of the learner's time, since its steps queue during a measurement


class Agenda:
    def __init__(self, model: Model, now: Now, replaying: bool) -> None:
        """If `replaying`, steps wait for a version, and `publish_every` counts from `now`."""
        self.running: Job | None = None
        self.version_due_since: float | None = None  # set until that version is durable
        self._model = model
        self._step_at = math.inf if replaying else now.uptime  # the earliest for the next step
        self._version_staged = False  # the next version waits until this one is durable
        self._receipts_waiting: EarlyReceipts | None = None  # for their job to start
        self._rounds_waiting: list[Round] = []  # for a retraining to start
        self._measure_at = now.uptime + _MEASURE_EVERY
        self._error_is_stale = True
        self._size_at_timed_retraining = len(model.dataset)
        # Learning restored records includes loading them and compiling, so its time is no guide.
        self._untimed_since_restore = bool(model.step.changes)
        if replaying:
            model.ledger.start_period(now.wall)

    @property
    def overloaded(self) -> bool:
        model = self._model
        backlog = len(model.step.changes) + len(model.ledger.open_requests)
        busy = self.running or self._receipts_waiting or self._version_staged
        return backlog > MAX_BACKLOG and bool(busy)

    def retrain_for(self, round: Round) -> None:
        self._rounds_waiting.append(round)

    def start_job(self, position: int, now: Now) -> Job | None:
        """A version goes first. Other jobs get their turn while that version is committed."""
        model = self._model
        model.follow_clock(now.wall)
        if due := self._version_due_at() <= now.wall:
            self.version_due_since = self.version_due_since or now.wall
        if self.running:
            return None
        if receipts := self._receipts_waiting:
            self.running = WriteReceipts(model.name, model.learner, Step(), None, receipts)
            self._receipts_waiting = None
        elif due:
            self.running = model.begin_version(position, now.wall)
        elif self._rounds_waiting:
            self.running = retraining = model.job(Retrain)
            retraining.rounds, self._rounds_waiting = self._rounds_waiting, []
        elif now.uptime >= self._measure_at and (measurement := self._measurement_owed()):
            self.running = model.job(measurement)
        elif model.step.changes and now.uptime >= self._step_at:
            self.running = model.job(Job)
        if isinstance(self.running, Retrain | MeasureRetraining):
            self._size_at_timed_retraining = len(model.dataset)
            self._untimed_since_restore = False
        return self.running

    def finish_job(self, done: JobDone, now: Now) -> None:
        job, self.running = self.running, None
        assert job is not None
        self._error_is_stale |= bool(job.step.changes) or isinstance(job, Noise)
        if len(job.step.changes) >= _LARGE_STEP:
            self._step_at = max(self._step_at, now.uptime + _PAUSE_AFTER_LARGE_STEP)
        ledger = self._model.ledger
        match job:
            case Noise() if ledger.draft and len(ledger.draft.requests) >= _MANY_RECEIPTS:
                self._receipts_waiting = ledger.early_receipts(done.result, now.wall)
            case Noise():
                ledger.publish(done.result, now.wall)
                self._version_staged = True
            case WriteReceipts(receipts=early):
                ledger.publish_with(early)
                self._version_staged = True
            case Retrain():
                for round in job.rounds:
                    round.retrained.add(self._model.name)
            case MeasureError():
                self._error_is_stale = False
        if isinstance(job, MeasureError | MeasureRetraining):
            self._measure_at = now.uptime + _MEASURE_EVERY + done.seconds / _MEASURING_SHARE

    def version_is_durable(self) -> None:
        self._version_staged, self.version_due_since = False, None

    def seconds_to_next_job(self, now: Now) -> float:
        """If nothing else happens first."""
        if self.running:
            return math.inf
        measure_at = self._measure_at if self._measurement_owed() else math.inf
        step_at = self._step_at if self._model.step.changes else math.inf
        return min(self._version_due_at() - now.wall, min(measure_at, step_at) - now.uptime)

    def _version_due_at(self) -> float:
        return math.inf if self._version_staged else schedule.version_due_at(self._model.ledger)

    def _measurement_owed(self) -> type[Job] | None:
        """The error after each change, and a retraining's time at a start or a doubling."""
        if self._error_is_stale:
            return MeasureError
        if self._untimed_since_restore:
            return MeasureRetraining
        doubled = len(self._model.dataset) > 2 * self._size_at_timed_retraining
        # A pending erasure will retrain the model, and that is timed too.
        return MeasureRetraining if doubled and not self._model.ledger.erasures.oldest else None
