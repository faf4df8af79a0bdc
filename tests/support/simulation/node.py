"""The simulator's driver of one shard. It carries out effects in the order that a script gives."""

import json
import math
from functools import partial

from support.simulation.judge import require
from support.simulation.script import PLAIN
from unlearnd.engine.effects import Acknowledge, Purge, WakeAfter
from unlearnd.engine.inputs import CommitDone, EventsArrived, StoresPurged, TimePassed
from unlearnd.engine.jobs import Job
from unlearnd.engine.journal import Commit
from unlearnd.engine.machine import Machine
from unlearnd.engine.message import Message
from unlearnd.engine.shard import Shard
from unlearnd.schemas.errors import ConfigError
from unlearnd.schemas.events import split_message
from unlearnd.schemas.journal import LEDGER, RECORD, SHARD, journal_key
from unlearnd.schemas.signing import Keyring, Secrets

KEYRING = Keyring(Secrets.generate())
_TICK = 1 / 64  # times on this grid add up exactly


class Node:
    def __init__(self, world, partition, judge):
        self.judge, self.machine = judge, None
        self.log = []  # the messages of its partition
        self.durable = 0  # how many of them
        self._world, self._partition = world, partition
        self._journal = {}
        self._on_disk = set()  # the serials of all records that were written and not purged

    def append(self, events):
        encoded = [json.dumps(event).encode() for event in events]
        self.log.append(Message(encoded, self._world.wall, len(self.log)))

    def restart(self, settings=None):
        start = partial(
            Shard, entries=self._journal, now=self._world.wall, partition=self._partition
        )
        try:
            shard = start(settings or self.machine.shard.settings)
        except ConfigError:  # it would refill a budget, so the operator puts the config back
            shard = start(self.machine.shard.settings)
        first, self.machine = self.machine is None, Machine(shard, self._world.now)
        self.under_way, self._delivered = [], shard.header.position
        self.handle(TimePassed())
        while first and self.under_way:  # so that the journal knows every model
            self.under_way.pop(0)()

    def deliver(self):
        messages, self._delivered = self.log[self._delivered :], len(self.log)
        self.handle(EventsArrived(messages, ticket=self._delivered))

    def handle(self, input):
        for effect in self.machine.handle(input, self._world.now):
            match effect:
                case Job():
                    self.under_way.append(partial(self._run, effect))
                case Commit():
                    self.under_way.append(partial(self._write, effect))
                case Purge(round):
                    deleted = self._on_disk - self._stored_serials()  # later deletions stay
                    self.under_way.append(partial(self._purge, round, deleted))
                case Acknowledge(through):
                    require(1, through <= self.durable, "acknowledged, but not durable")
                case WakeAfter(seconds):
                    ticks = math.ceil(max(seconds, _TICK) / _TICK)
                    self.wake_at = self._world.uptime + _TICK * ticks

    def judge_through(self, position):
        """The journal must hold just what the producers' messages before this position leave."""
        configured = self.machine.shard.settings.config.models
        for place in range(self.judge.position, position):
            at_first = self._world.configured_at_first.setdefault(place, configured)
            self.judge.apply(self._world.sent[place], configured, at_first)
        self.judge.see_records(self._stored_serials())

    def _run(self, job):
        self.under_way.append(partial(self.handle, job.run()))

    def _purge(self, round, deleted):
        self._on_disk -= deleted
        self.handle(StoresPurged(round, ("memory",)))

    def _write(self, commit):
        """The machine hears of it in a later step, so a crash can come in between."""
        commit.sign(KEYRING)
        merged = self._journal | commit.entries
        self._journal = {key: value for key, value in merged.items() if value is not None}
        self._on_disk |= self._stored_serials()
        for partition, at, message, route in commit.forwards:
            log = self._world.nodes[partition].log
            log.append(Message(split_message(message), at, len(log), True, route=route))
        self.durable = position = json.loads(self._journal[journal_key(SHARD)])["position"]
        if self._partition:
            position = json.loads(self._journal[journal_key(LEDGER, f"{PLAIN}#1")])["routed_to"]
        self.judge_through(position)
        learners = [model.learner for model in self.machine.shard.models.values() if model.learner]
        traces = self._on_disk.union(*(learner.traces for learner in learners))
        for _, data in commit.outputs:
            self.judge.see_output(data, self._world.wall, traces)
        self.under_way.append(partial(self.handle, CommitDone()))

    def _stored_serials(self):
        records = (value for key, value in self._journal.items() if key.startswith(RECORD))
        return {json.loads(record)[1]["serial"] for record in records}
