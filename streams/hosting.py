"""Drives one shard's machine with tasks, threads and a timer. It decides nothing itself."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, NoReturn, TypeVar

from unlearnd.engine.effects import Acknowledge, Effect, Log, Purge, RestoreShard, WakeAfter
from unlearnd.engine.inputs import (
    CommitDone,
    CommitWanted,
    EventsArrived,
    Input,
    StoresPurged,
    TimePassed,
)
from unlearnd.engine.jobs import Job, Noise, WriteReceipts
from unlearnd.engine.journal import Commit, Journal
from unlearnd.engine.machine import Machine
from unlearnd.engine.message import Message
from unlearnd.engine.shard import Applied, Shard
from unlearnd.schemas.outputs import Receipt, Rejection, Release, Withdrawal
from unlearnd.schemas.parts import whole, withdraws_the_model
from unlearnd.schemas.times import instant
from unlearnd.streams.clock import clock
from unlearnd.streams.meters import Meter
from unlearnd.streams.signers import sign
from unlearnd.streams.tasks import ended
from unlearnd.streams.watchdog import Watchdog

log = logging.getLogger("unlearnd")
T = TypeVar("T")
Post = Callable[["HostedShard", Any], Coroutine[Any, Any, None]]  # puts something on a channel


class HostedShard:
    """If any of its tasks fails, memory may be ahead of the journal, so they all end."""

    def __init__(
        self,
        shard: Shard,
        journal: Journal,
        watchdog: Watchdog,
        to_unlearner: Post,
        to_publisher: Post,
    ) -> None:
        self.shard = shard
        self.machine = Machine(shard, clock.now())
        self.models = {name: HostedModel(name, self) for name in shard.models}
        self.lags: dict[int, int] = {}  # by partition: the offsets left at the latest fetch
        self.rejected: Counter[tuple[str, str]] = Counter()  # by model and code
        self.failure: asyncio.Future[BaseException] = asyncio.Future()
        self.restore_due = asyncio.Event()
        self._names = set(map(whole, shard.models))
        self._journal = journal
        self._watchdog = watchdog
        self._to_unlearner = to_unlearner
        self._to_publisher = to_publisher
        self._finishing = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._timer = asyncio.get_running_loop().call_soon(self.handle, TimePassed())

    @property
    def lag(self) -> int:
        return sum(self.lags.values())

    async def submit(self, messages: Sequence[Message]) -> Applied:
        """Return once the messages are applied and durable, or raise what ended the shard."""
        ticket = asyncio.Future[Applied]()
        self.spawn(self._to_unlearner(self, EventsArrived(messages, ticket)))
        del messages  # they can go as soon as they are applied
        return await self._acknowledged(ticket)

    async def commit(self, delete_again: Sequence[bytes] = ()) -> None:
        """Return once all that was applied so far is durable."""
        self.handle(CommitWanted(ticket := asyncio.Future[None](), delete_again))
        await self._acknowledged(ticket)

    def handle(self, input: Input) -> None:
        if self.failure.done():
            return
        try:
            for effect in self.machine.handle(input, clock.now()):
                self._carry_out(effect)
        except Exception as error:
            self._fail(error)

    def start_work(self, work: Commit | Job) -> None:
        self.spawn(self._write(work) if isinstance(work, Commit) else self._run(work))

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start a task that ends with the shard, and whose error ends the shard."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._task_ended)
        if self.failure.done():
            task.cancel()
        return task

    async def until_failure(self) -> NoReturn:
        raise await asyncio.shield(self.failure)

    async def close(self) -> None:
        self._fail(ConnectionAbortedError("the shard is no longer hosted here"))
        await ended(*self._tasks)

    def _carry_out(self, effect: Effect) -> None:
        match effect:
            case Commit() | Noise() | WriteReceipts():
                self.spawn(self._to_publisher(self, effect))
            case Job():
                self.start_work(effect)
            case Acknowledge(ticket, applied):
                ticket.set_result(applied)
            case Purge():
                self.spawn(self._purge(effect))
            case WakeAfter(seconds):
                self._timer.cancel()
                self._timer = asyncio.get_running_loop().call_later(
                    seconds, self.handle, TimePassed()
                )
            case Log(level, text):
                log.log(level, "%s", text)
            case RestoreShard():
                self.restore_due.set()

    async def _run(self, job: Job) -> None:
        done = await asyncio.to_thread(job.run, time.perf_counter)
        if isinstance(job, WriteReceipts):
            quiet = not self.shard.models[job.model].step.changes  # since its version began
            with self._watchdog.watching():
                await sign(job.receipts.made, self.shard.settings.keyring, on_every_core=quiet)
        self.models[job.model].meter.record_job(job, done)
        for notice in done.notices:
            log.warning("%s: %s", job.model, notice)
        # Hundreds of models' jobs may end together. Requests get a turn between each two.
        async with self._finishing:
            self.handle(done)
            await asyncio.sleep(0)

    async def _write(self, commit: Commit) -> None:
        with self._watchdog.watching():
            if commit.unsigned:
                await sign(commit, self.shard.settings.keyring)
            await self._journal.write(commit)
        self._count_outputs(commit)
        self.handle(CommitDone())

    async def _purge(self, purge: Purge) -> None:
        self.handle(StoresPurged(purge.round, await self._journal.erase()))

    def _count_outputs(self, commit: Commit) -> None:
        receipts = [(o.model, o.received_at) for o, _ in commit.outputs if isinstance(o, Receipt)]
        for (name, received_at), times in Counter(receipts).items():
            waited = time.time() - instant(received_at)
            self.models[name].meter.request_seconds.observe(max(waited, 0), times)
        for output in [o for o, _ in commit.outputs if not isinstance(o, Receipt)]:
            match output:
                case Release(model=model):
                    self.models[model].meter.releases += 1
                    log.debug("%s: released version %d", model, output.version)
                case Withdrawal(model=model, reason=reason):
                    level = logging.WARNING if withdraws_the_model(output) else logging.INFO
                    log.log(
                        level, "%s: version %d is withdrawn (%s)", model, output.version, reason
                    )
                case Rejection() if output.code != "reply":
                    model = whole(output.model or "")
                    known = model in self._names  # made-up names must not become labels
                    self.rejected[model if known else "", output.code] += 1

    async def _acknowledged(self, ticket: asyncio.Future[T]) -> T:
        outcomes: list[asyncio.Future[Any]] = [ticket, self.failure]
        await asyncio.wait(outcomes, return_when=asyncio.FIRST_COMPLETED)
        if not ticket.done():
            raise self.failure.result()
        return ticket.result()

    def _task_ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if task.cancelled():  # unless we cancelled it, a library did, and its work is not done
            self._fail(ConnectionAbortedError("a task of the shard was cancelled"))
        elif error := task.exception():
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        if not self.failure.done():
            self.failure.set_result(error)
            self._timer.cancel()
            for task in self._tasks:
                task.cancel()


class HostedModel:
    """What the metrics, the status and the dashboard read of a model that this worker holds."""

    def __init__(self, name: str, host: HostedShard) -> None:
        self.host = host
        self.model = host.shard.models[name]
        self.agenda = host.machine.agendas[name]
        self.meter = Meter()

    @property
    def release_overdue(self) -> float:
        """The seconds for which a version that is due has been awaited."""
        since = self.agenda.version_due_since
        return max(time.time() - since, 0) if since else 0

    async def until_idle(self) -> None:
        """After this the learner has seen every event, and is the caller's until its next await."""
        while self.agenda.running or self.model.step.changes:
            if self.host.failure.done():
                raise self.host.failure.result()
            await asyncio.sleep(0.001)
