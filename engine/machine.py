"""The engine as a machine: `handle` takes an input and the time, and returns effects.

It makes every decision about when to step, release and erase. A driver carries the effects out,
in any order and at any pace, and feeds their results back as inputs.
"""

import logging
from collections import deque

from unlearnd.engine.agenda import Agenda
from unlearnd.engine.commits import Committer
from unlearnd.engine.effects import Acknowledge, Effect, Log, Purge, RestoreShard, WakeAfter
from unlearnd.engine.erasure import Round
from unlearnd.engine.inputs import (
    CommitDone,
    CommitWanted,
    EventsArrived,
    Input,
    LogEnded,
    Now,
    StoresPurged,
)
from unlearnd.engine.jobs import JobDone
from unlearnd.engine.shard import Shard
from unlearnd.schemas.outputs import Version


class Machine:
    """Decides for one shard."""

    def __init__(self, shard: Shard, now: Now, replaying: bool = False) -> None:
        self.shard = shard
        self.agendas = {name: Agenda(m, now, replaying) for name, m in shard.models.items()}
        self._committer = Committer(shard)
        self._inbox: deque[EventsArrived] = deque()
        self._rounds: list[Round] = []
        self._sweep_period = min(shard.settings.erase_within / 40, 10)
        self._sweep_at = now.uptime + self._sweep_period
        for model in shard.models.values():
            for level, text in model.opening_remarks:
                self._committer.once_durable(Log(level, f"{model.name}: {text}"))

    def handle(self, input: Input, now: Now) -> list[Effect]:
        effects = self._accept(input, now)
        while self._inbox and not self._overloaded:
            messages, ticket = self._inbox.popleft()
            applied = self.shard.apply(messages, now.trusted)
            self._committer.once_durable(Acknowledge(ticket, applied))
        if now.uptime >= self._sweep_at:
            self._sweep(now)
        self._finish_rounds(now)
        sleep = self._sweep_at - now.uptime
        for name, agenda in self.agendas.items():
            if job := agenda.start_job(self.shard.position_of(name), now):
                effects.append(job)
            sleep = min(sleep, agenda.seconds_to_next_job(now))
        return [*effects, *self._committer.start(), WakeAfter(sleep)]

    @property
    def _overloaded(self) -> bool:
        return self.shard.overloaded or any(agenda.overloaded for agenda in self.agendas.values())

    def _accept(self, input: Input, now: Now) -> list[Effect]:
        match input:
            case EventsArrived():
                self._inbox.append(input)
            case CommitWanted(ticket, keys):
                self.shard.delete_again(keys)
                self._committer.once_durable(Acknowledge(ticket))
            case CommitDone():
                commit, effects = self._committer.finish()
                for output, _ in commit.outputs:
                    if isinstance(output, Version):
                        self.agendas[output.model].version_is_durable()
                return effects
            case JobDone():
                self.agendas[input.model].finish_job(input, now)
            case StoresPurged(round, stores):
                round.purged_stores = stores
            case LogEnded():
                for model in self.shard.models.values():
                    model.ledger.ask_if_stale()
        return []

    def _sweep(self, now: Now) -> None:
        """Let old suppressions go, and start one round for all the erasures that are due."""
        self._sweep_at = now.uptime + self._sweep_period
        self.shard.expire_suppressions(self._sweep_period)
        self.shard.syncs.expire(self._sweep_period)
        round = Round()
        for name, model in self.shard.models.items():
            if erasure := model.ledger.claim_erasure(now.wall):
                round.erasures[name] = erasure
                self.agendas[name].retrain_for(round)
            if model.leftovers.due(now.wall):
                self._committer.once_durable(RestoreShard())
        if round.erasures:
            self._rounds.append(round)
            self._committer.once_durable(Purge(round))

    def _finish_rounds(self, now: Now) -> None:
        for round in [round for round in self._rounds if round.complete]:
            self._rounds.remove(round)
            stores = ("secret state", *(round.purged_stores or ()))
            for name, erasure in round.erasures.items():
                self.shard.models[name].ledger.finish_erasure(erasure, stores, now.wall)
                if now.wall > erasure.erase_by:
                    text = f"{name}: erased, but later than erase_within allows"
                    self._committer.once_durable(Log(logging.WARNING, text))
                elif erasure.sequence:
                    text = f"{name}: erased through receipt {erasure.sequence}"
                    self._committer.once_durable(Log(logging.INFO, text))
