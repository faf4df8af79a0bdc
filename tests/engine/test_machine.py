"""What the simulator's invariants leave open: the cost of a machine that has nothing to do."""

import json

from unlearnd.engine.effects import WakeAfter
from unlearnd.engine.inputs import CommitDone, Now, TimePassed
from unlearnd.engine.jobs import Job, MeasureError
from unlearnd.engine.journal import Commit
from unlearnd.engine.machine import Machine
from unlearnd.schemas.journal import LEDGER, journal_key


def test_an_idle_machine_measures_once_and_then_wakes_only_to_sweep(service):
    def now():
        return Now(service.now + uptime, service.now + uptime, uptime)

    uptime, jobs, wakes = 0, [], []
    machine = Machine(service.shard, now())
    while uptime < 30:
        wakes.append(uptime)
        inputs = [TimePassed()]
        while inputs:
            for effect in machine.handle(inputs.pop(), now()):
                match effect:
                    case Job():
                        jobs.append(type(effect))
                        inputs.append(effect.run())
                    case Commit():
                        inputs.append(CommitDone())
                    case WakeAfter(seconds):
                        sleep = seconds
        uptime += sleep
    assert jobs == [MeasureError]
    assert wakes == [0, 1, 10, 20]


def test_a_start_leaves_the_counters_of_an_older_ledger_as_they_are(service):
    """A commit that changes nothing needs no room, so a start goes through on a full disk."""
    key = journal_key(LEDGER, "m")
    older = service.entries[key].replace(b'"wanted":0,"served":0', b'"wanted":57,"served":57')
    service.entries[key] = older
    service.restart()
    assert json.loads(older)["served"] == 57
    assert service.entries[key] == older
