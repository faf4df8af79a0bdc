"""The simplest driver: no journal and no threads, and a clock that stands still."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain

from unlearnd.engine.inputs import CommitDone, EventsArrived, Input, LogEnded, Now
from unlearnd.engine.jobs import Job
from unlearnd.engine.journal import Commit, Encoded
from unlearnd.engine.machine import Machine
from unlearnd.engine.message import Message
from unlearnd.engine.shard import Shard
from unlearnd.schemas.outputs import Version


def replay(shard: Shard, events: Iterable[bytes], at: float) -> Iterator[Encoded]:
    """The outputs of a log whose events all arrive at one time.

    At its end, each model without privacy publishes any version that it owes.
    """
    now = Now(wall=at, trusted=at, uptime=0)
    machine = Machine(shard, now, replaying=True)
    arrivals = (EventsArrived([Message([event], at)], ticket=None) for event in events)
    for first in chain[Input](arrivals, [LogEnded()]):
        inputs = deque([first])
        outputs: list[Encoded] = []
        while inputs:
            for effect in machine.handle(inputs.popleft(), now):
                if isinstance(effect, Job):
                    inputs.append(effect.run())
                elif isinstance(effect, Commit):
                    effect.sign(shard.settings.keyring)
                    outputs += effect.outputs
                    inputs.append(CommitDone())
        yield from sorted(outputs, key=lambda e: isinstance(e.output, Version))  # receipts first
