"""The simulator's driver. It carries out the machine's effects in the order that a script gives."""

import json
import math
from functools import cache, partial

from support.simulation import script
from support.simulation.judge import Judge, require
from unlearnd.client.config_file import parse_config
from unlearnd.engine.effects import Acknowledge, Purge, WakeAfter
from unlearnd.engine.inputs import CommitDone, EventsArrived, Now, StoresPurged, TimePassed
from unlearnd.engine.jobs import Job
from unlearnd.engine.journal import Commit
from unlearnd.engine.machine import Machine
from unlearnd.engine.settings import ServiceSettings
from unlearnd.engine.shard import Message, Shard
from unlearnd.schemas.errors import ConfigError
from unlearnd.schemas.journal import RECORD, SHARD, journal_key
from unlearnd.schemas.signing import Keyring, Secrets

_KEYRING = Keyring(Secrets.generate())
_START, _TICK = 1_800_000_000, 1 / 64  # times on this grid add up exactly


@cache
def _settings(sections):
    return ServiceSettings(parse_config(script.config_text(sections)), _KEYRING, new_request=str)


class World:
    """In a `prompt` world all work takes no time, so a version's time is the engine's choice."""

    def __init__(self, prompt):
        self.judge = Judge()
        self._prompt = prompt
        self._log = []  # of (events, when they were sent)
        self._journal = {}
        self._on_disk = set()  # the serials of all records that were written and not purged
        self._wall, self._uptime = _START, 0
        self._machine = None

    def run(self, steps):
        for step in steps:
            if self._machine or (isinstance(step, script.Restart) and step.sections):
                self._take(step)
        if self._machine:
            self._stop_the_faults()
        return self.judge

    def _take(self, step):
        match step:
            case script.Send(events):
                self._log.append((events, self._wall))
            case script.Deliver():
                self._deliver()
            case script.Finish(choice) if self._under_way:
                self._under_way.pop(choice % len(self._under_way))()
            case script.Wait(seconds):
                self._wait(seconds)
            case script.MoveClock(seconds):
                self._wall += seconds
            case script.Restart(sections):
                self._restart(_settings(sections) if sections else self._machine.shard.settings)
        self._catch_up()

    def _stop_the_faults(self):
        self._prompt = True
        self._take(script.Deliver())
        for _ in range(2 * script.ERASE_WITHIN):
            if not self.judge.all_erased:
                self._wait(1)
        require(1, self.judge.position == len(self._log), "some events never became durable")
        require(5, self.judge.all_erased, "a receipt or a statement never came")

    def _restart(self, settings):
        try:
            shard = Shard(settings, self._journal, self._wall)
        except ConfigError:  # it would refill a budget, so the operator puts the config back
            shard = Shard(self._machine.shard.settings, self._journal, self._wall)
        first, self._machine = self._machine is None, Machine(shard, self._now)
        self._under_way, self._delivered = [], shard.header.position
        self._handle(TimePassed())
        while first and self._under_way:  # so that the journal knows both models
            self._under_way.pop(0)()

    def _deliver(self):
        offsets = range(self._delivered, len(self._log))
        messages = [
            Message([json.dumps(event).encode() for event in events], at, offset)
            for offset, (events, at) in zip(offsets, self._log[self._delivered :], strict=True)
        ]
        self._delivered = len(self._log)
        self._handle(EventsArrived(messages, ticket=self._delivered))

    def _wait(self, seconds):
        """The machine hears of the time only when it has asked to."""
        end = self._uptime + seconds
        while self._uptime < end:
            passed = min(self._wake_at, end) - self._uptime
            self._wall, self._uptime = self._wall + passed, self._uptime + passed
            if self._uptime >= self._wake_at:
                self._handle(TimePassed())
                self._catch_up()

    def _catch_up(self):
        while self._prompt and self._under_way:
            self._under_way.pop(0)()

    @property
    def _now(self):
        return Now(self._wall, min(self._wall, _START + self._uptime), self._uptime)

    def _handle(self, input):
        for effect in self._machine.handle(input, self._now):
            match effect:
                case Job():
                    self._under_way.append(partial(self._run, effect))
                case Commit():
                    self._under_way.append(partial(self._write, effect))
                case Purge(round):
                    deleted = self._on_disk - self._stored_serials()  # later deletions stay
                    self._under_way.append(partial(self._purge, round, deleted))
                case Acknowledge(through):
                    require(1, through <= self.judge.position, "acknowledged, but not durable")
                case WakeAfter(seconds):
                    self._wake_at = self._uptime + _TICK * math.ceil(max(seconds, _TICK) / _TICK)

    def _run(self, job):
        self._under_way.append(partial(self._handle, job.run()))

    def _purge(self, round, deleted):
        self._on_disk -= deleted
        self._handle(StoresPurged(round, ("memory",)))

    def _write(self, commit):
        """The machine hears of it in a later step, so a crash can come in between."""
        commit.sign(_KEYRING)
        merged = self._journal | commit.entries
        self._journal = {key: value for key, value in merged.items() if value is not None}
        self._on_disk |= (stored := self._stored_serials())
        shard = self._machine.shard
        position = json.loads(self._journal[journal_key(SHARD)]).get("position", 0)
        for events, _ in self._log[self.judge.position : position]:
            self.judge.apply(events, shard.settings.config.models)
        self.judge.see_records(stored)
        learners = [model.learner for model in shard.models.values() if model.learner]
        traces = self._on_disk.union(*(learner.traces for learner in learners))
        for _, data in commit.outputs:
            self.judge.see_output(data, self._wall, traces)
        self._under_way.append(partial(self._handle, CommitDone()))

    def _stored_serials(self):
        records = (value for key, value in self._journal.items() if key.startswith(RECORD))
        return {json.loads(record)[1]["serial"] for record in records}
