"""The clock is wrong for a while, and is then put right."""

import json
import time

import pytest

from support.events import add, delete, forget, kinds
from support.memory import MemoryService
from support.service import small_models
from unlearnd.engine.message import Message
from unlearnd.streams.clock import Clock

HOUR, DAY = 3600, 86400


def tick(service):
    """What the eraser does every ten seconds."""
    service.shard.expire_suppressions(10)
    service.commit()


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("jump", [100 * DAY, -100 * DAY])
def test_deleted_ids_stay_out_whenever_they_were_deleted(service, jump, restart):
    service.send(delete(1))
    service.now += jump
    service.send(delete(2), forget("s3"), add(50))
    tick(service)
    service.now -= jump
    if restart:
        service.restart()
    service.send(delete(3))
    tick(service)
    rejections = service.send(add(1), add(2), add(3), add(6))
    assert [rejection.code for rejection in rejections] == ["suppressed"] * 4


def test_a_running_service_keeps_them_out_even_while_its_clock_is_ahead(service, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: service.now)
    clock = Clock()
    service.send(delete(1))
    service.now += 100 * DAY
    message = Message([json.dumps(add(1)).encode()], service.now)
    assert [r.code for r in service.shard.apply([message], clock.now().trusted).rejections] == [
        "suppressed"
    ]


def test_a_clock_that_stays_ahead_ends_no_suppression_early(service):
    service.send(delete(1))
    for day in range(1, 92):
        trusted = service.now + day * DAY
        service.shard.apply([Message([], trusted + 100 * DAY)], trusted)
        service.shard.expire_suppressions(DAY)
        service.commit()
        assert any(key.startswith(b"mark/") for key in service.entries) == (day < 90)


def test_marks_still_leave_the_journal_as_real_time_passes(service):
    service.send(delete(1))
    for day in range(1, 92):
        service.wait(DAY)
        service.send()
        service.shard.expire_suppressions(DAY)
        service.commit()
        assert any(key.startswith(b"mark/") for key in service.entries) == (day < 90)


@pytest.mark.parametrize("back", [HOUR, 100 * DAY])
def test_releases_and_erasures_do_not_wait_for_a_clock_that_went_back(back):
    service = MemoryService('erase_within = "40s"\n' + small_models("m").replace('"0s"', '"1s"'))
    service.send(*map(add, range(5)), delete(1))
    assert kinds(service.wait()) == ["release", "receipt"]
    service.now -= back
    service.send(delete(2))
    assert service.wait(0) == []
    assert kinds(service.wait(1)) == ["release", "receipt"]
    service.wait(10)
    assert [statement.through_sequence for statement in service.erase()] == [2]


def test_the_first_start_after_an_upgrade_may_be_the_one_with_a_wrong_clock(service):
    service.send(delete(1))
    ledger = json.loads(service.entries[b"shard/*/"])
    del ledger["expired_to"]
    service.entries[b"shard/*/"] = json.dumps(ledger).encode()
    service.now += 100 * DAY
    service.restart()
    service.send(add(50))
    tick(service)
    service.now -= 100 * DAY
    assert [rejection.code for rejection in service.send(add(1))] == ["suppressed"]
