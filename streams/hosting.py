"""A shard and its models while they run here: the engine's state, with tasks and threads."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from unlearnd.engine.journal import Journal
from unlearnd.engine.model import Model
from unlearnd.engine.shard import Shard
from unlearnd.engine.steps import Step
from unlearnd.schemas.outputs import Receipt, Rejection
from unlearnd.schemas.times import instant
from unlearnd.streams.meters import Meter
from unlearnd.streams.tasks import ended

log = logging.getLogger("unlearnd")
T = TypeVar("T")


class Watchdog:
    """Knows how long the oldest piece of work has waited."""

    def __init__(self) -> None:
        self._since: dict[Hashable, float] = {}

    def begin(self, work: Hashable) -> bool:
        """False if that work is waiting already."""
        if work in self._since:
            return False
        self._since[work] = time.monotonic()
        return True

    def end(self, work: Hashable) -> None:
        self._since.pop(work, None)

    @contextmanager
    def watching(self) -> Iterator[None]:
        self.begin(work := object())
        try:
            yield
        finally:
            self.end(work)

    @property
    def longest_wait(self) -> float:
        now = time.monotonic()
        return now - min(self._since.values(), default=now)


class HostedShard:
    """If any of its tasks fails, memory may be ahead of the journal, so they all end."""

    def __init__(self, shard: Shard, journal: Journal, watchdog: Watchdog) -> None:
        self.shard = shard
        self.journal = journal
        self.models = {name: HostedModel(model, self) for name, model in shard.models.items()}
        self.lags: dict[int, int] = {}  # input offsets not yet applied, by partition
        self.rejected: Counter[tuple[str, str]] = Counter()  # by model and code
        self.failure: asyncio.Future[BaseException] = asyncio.Future()
        self.intake = asyncio.Lock()  # keeps batches in order while they wait for room
        self._watchdog = watchdog
        self._writing = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def lag(self) -> int:
        return sum(self.lags.values())

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        if self.failure.done():
            task.cancel()
        return task

    def fail(self, error: BaseException) -> None:
        if not self.failure.done():
            self.failure.set_result(error)
            for task in self._tasks:
                task.cancel()

    async def until_failure(self) -> NoReturn:
        raise await asyncio.shield(self.failure)

    async def close(self) -> None:
        self.fail(ConnectionAbortedError("the shard is no longer hosted here"))
        await ended(*self._tasks)

    async def flush(self) -> None:
        """Make all that is staged durable. Callers that queue up share one commit."""
        with self._watchdog.watching():
            async with self._writing:
                if self.failure.done():
                    raise self.failure.result()
                if not (commit := self.shard.take_commit()):
                    return
                try:
                    await self.journal.write(commit)
                except BaseException as error:
                    # Now, before the next caller commits on top of the gap.
                    self.fail(error if isinstance(error, Exception) else ConnectionAbortedError())
                    raise
        now = time.time()
        for output, _ in commit.outputs:
            if isinstance(output, Receipt):
                waited = now - instant(output.received_at)
                self.models[output.model].meter.request_seconds.observe(max(waited, 0))
            elif isinstance(output, Rejection) and output.held is None:
                known = output.model in self.models  # made-up names must not become labels
                self.rejected[str(output.model) if known else "", output.code] += 1

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.fail(error)


class HostedModel:
    def __init__(self, model: Model, host: HostedShard) -> None:
        self.model = model
        self.host = host
        self.meter = Meter()
        self.turn = asyncio.Lock()  # the learner serves one thread at a time
        self.stepping: asyncio.Task[None] | None = None
        self.overdue_since: float | None = None  # set while a version is being made
        self.alarm: asyncio.Task[None] | None = None
        if model.dataset.as_typed:
            log.warning(
                "%s: %d record(s) are found only by their keys as first typed; add them again",
                model.name,
                model.dataset.as_typed,
            )
        if model.revived:
            log.warning(
                "%s: the journal held %d deleted record(s) again; left out, and deleted again",
                model.name,
                model.revived,
            )

    @property
    def backlog(self) -> int:
        return len(self.model.step.changes) + len(self.model.releases.open)

    async def catch_up(self, then: Callable[[], T]) -> T:
        """In a thread, let the learner take the queued step, and then call `then`.

        The caller holds `turn`. The step is taken before anything is awaited, so `then` sees
        exactly the events applied up to this call.
        """
        step, release = self.model.take_step(), self.model.comparable_release
        learner = self.model.learner

        def work() -> T:
            if learner is None:
                return then()
            if release:
                scored, error = step.score(learner, release)
                self.meter.scored += scored
                self.meter.prediction_error += error
            self._take(step)
            result = then()
            self.meter.vitals = learner.vitals()
            for notice in learner.take_notices():
                log.warning("%s: %s", self.model.name, notice)
            return result

        return await asyncio.to_thread(work)

    async def retrain(self) -> None:
        """Rebuild the secret state from the current records alone."""

        def work() -> None:
            if learner := self.model.learner:
                started = time.perf_counter()
                learner.retrain()
                self.meter.retrain_seconds = time.perf_counter() - started

        async with self.turn:
            await self.catch_up(work)

    def _take(self, step: Step) -> None:
        if step.changes and self.model.learner:
            started = time.perf_counter()
            self.model.learner.apply(step.changes)
            seconds = time.perf_counter() - started
            self.meter.record_step(step.ops, seconds)
            if not step.ops:  # the records of a restart, with no events behind them
                self.meter.retrain_seconds = seconds
