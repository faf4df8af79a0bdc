"""What the simulator's invariants leave open: what a machine costs when idle, and when loaded."""

import json

import pytest

from support.events import add, delete
from unlearnd.engine.effects import Purge, WakeAfter
from unlearnd.engine.inputs import CommitDone, EventsArrived, Now, StoresPurged, TimePassed
from unlearnd.engine.jobs import Job, MeasureError, MeasureRetraining, Noise, Retrain, WriteReceipts
from unlearnd.engine.journal import Commit
from unlearnd.engine.machine import Machine
from unlearnd.engine.message import Message
from unlearnd.schemas.journal import LEDGER, journal_key


def arrival(events, at):
    return EventsArrived([Message([json.dumps(event).encode() for event in events], at)], None)


def run(service, seconds, *events):
    """The kinds of job that a machine starts, and when it wakes."""

    def now():
        return Now(service.now + uptime, service.now + uptime, uptime)

    uptime, jobs, wakes = 0, [], []
    machine = Machine(service.shard, now())
    inputs = [arrival(events, service.now)] if events else []
    while uptime < seconds:
        wakes.append(uptime)
        inputs.append(TimePassed())
        while inputs:
            for effect in machine.handle(inputs.pop(), now()):
                match effect:
                    case Job():
                        jobs.append(type(effect))
                        inputs.append(effect.run())
                    case Commit():
                        inputs.append(CommitDone())
                    case Purge(round):
                        inputs.append(StoresPurged(round, ()))
                    case WakeAfter(wait):
                        sleep = wait
        uptime += sleep
    return jobs, wakes


def test_an_idle_machine_measures_once_and_then_wakes_only_to_sweep(service):
    assert run(service, 30) == ([MeasureError], [0, 1, 10, 20])


def test_no_throwaway_is_trained_when_an_erasure_has_just_timed_a_retraining(service):
    jobs, _ = run(service, 8 * 3600, *map(add, range(100)), delete(1))
    assert Retrain in jobs
    assert MeasureRetraining not in jobs


def test_a_restart_times_a_retraining_of_its_own_once(service):
    service.send(delete(1))
    service.restart()
    jobs, _ = run(service, 60)
    assert jobs.count(MeasureRetraining) == 1


def test_a_start_leaves_the_counters_of_an_older_ledger_as_they_are(service):
    """A commit that changes nothing needs no room, so a start goes through on a full disk."""
    key = journal_key(LEDGER, "m")
    older = service.entries[key].replace(b'"wanted":0,"served":0', b'"wanted":57,"served":57')
    service.entries[key] = older
    service.restart()
    assert json.loads(older)["served"] == 57
    assert service.entries[key] == older


def test_events_wait_while_many_documents_wait_for_a_commit(service, monkeypatch):
    """A deletion of nothing gets its receipt at once, so no limit on open requests counts it."""
    monkeypatch.setattr("unlearnd.engine.shard._MOST_STAGED_DOCUMENTS", 15)
    now = Now(service.now, service.now, 0)
    machine = Machine(service.shard, now)
    deletes = arrival([delete("unknown")] * 10, service.now)
    sizes = []
    for input in [*[deletes] * 7, *[CommitDone()] * 4]:
        effects = machine.handle(input, now)
        sizes += [effect.documents for effect in effects if isinstance(effect, Commit)]
    assert sizes == [10, 20, 20, 20]


class Driver:
    """Finishes jobs at once, and commits only when told to."""

    def __init__(self, service):
        self.steps, self.versions = [], 0
        self._start = service.now + 60  # a version is due after any change
        self.machine = Machine(service.shard, Now(self._start, self._start, 0))

    def send(self, events, uptime=0):
        self.handle(arrival(events, self._start), uptime)

    def handle(self, input, uptime=0):
        *effects, wake = self.machine.handle(input, Now(self._start, self._start, uptime))
        self.sleep = wake.seconds
        for job in (effect for effect in effects if isinstance(effect, Job)):
            self.versions += isinstance(job, Noise)
            self.steps += [len(job.step.changes)] if job.step.changes else []
            self.handle(job.run(), uptime)


def test_changes_gather_after_a_large_step_and_only_then(service):
    driver = Driver(service)
    driver.send([add(20)])  # its version stays uncommitted, so no other is due
    driver.send([add(21)])
    driver.send(map(add, range(100, 1100)))
    driver.send([delete(1)], uptime=0.02)
    driver.send([delete(2)], uptime=0.06)
    assert (driver.steps, driver.sleep) == ([1, 1, 1000], pytest.approx(0.04))
    driver.handle(TimePassed(), uptime=0.1)
    driver.send([delete(3)], uptime=0.1)
    assert driver.steps == [1, 1, 1000, 2, 1]


def test_a_version_does_not_wait_for_changes_to_gather(service):
    driver = Driver(service)
    driver.send(map(add, range(100, 1100)))
    driver.send([delete(1)])
    assert (driver.steps, driver.versions) == ([1000], 1)
    driver.handle(CommitDone())
    driver.handle(CommitDone())
    assert (driver.steps, driver.versions) == ([1000, 1], 2)


def test_versions_with_many_receipts_leave_an_erasure_its_turn_to_retrain(service):
    """More deletions come during every job, so the next version is always due."""
    service.send(*map(add, range(20, 6000)))
    ids, jobs = iter(range(6000)), []
    machine = Machine(service.shard, Now(service.now, service.now, 0))
    for hour in range(18):
        now = Now(time := service.now + 3600 * hour, time, 3600 * hour)
        events = [delete(next(ids)) for _ in range(300)]
        inputs = [*(job.run() for job in jobs[-1:]), arrival(events, time)]
        while inputs:
            effects = machine.handle(inputs.pop(), now)
            jobs += [effect for effect in effects if isinstance(effect, Job)]
            inputs += [CommitDone() for effect in effects if isinstance(effect, Commit)]
    assert {WriteReceipts, Retrain} <= set(map(type, jobs))
