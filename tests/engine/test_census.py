"""A journal in which deleted entries are back, as on a replica that missed their tombstones."""

import json

import pytest

from support.events import add, delete, drop, forget, publish
from unlearnd.schemas.errors import StorageError

DAY = 86400


def miss_tombstones(service, *events):
    """Apply events, and restart on a journal that kept all that they deleted."""
    before = dict(service.entries)
    service.send(*events)
    service.wait()
    clean = dict(service.entries)
    service.entries = before | clean
    assert service.entries != clean
    return clean


def records(entries):
    return {key: value for key, value in entries.items() if key.startswith(b"record/")}


def released(service):
    service.send(publish())
    return service.wait()[0].records


@pytest.mark.parametrize(
    ("events", "left"),
    [
        ([delete(1)], 19),
        ([forget("s1"), add(50)], 19),
        ([drop(), add(50), add(51)], 2),
        ([delete(19), drop(), add(50), add(51), delete(51)], 1),
    ],
)
def test_deleted_records_are_left_out_and_deleted_again(service, events, left):
    clean = miss_tombstones(service, *events)
    service.restart()
    assert records(service.entries) == records(clean)
    assert released(service) == left


def test_their_bytes_are_owed_an_erasure_even_after_the_statement(service):
    miss_tombstones(service, delete(1))
    service.wait(DAY)
    assert service.erase()
    service.restart()
    assert service.shard.models["m"].ledger.erasures.oldest


def test_a_journal_with_no_census_is_held_against_its_marks(service):
    miss_tombstones(service, delete(1))
    ledger = json.loads(service.entries[b"ledger/m/"])
    ledger.pop("census", None)
    service.entries[b"ledger/m/"] = json.dumps(ledger).encode()
    service.restart()
    assert released(service) == 19


def test_a_mark_that_is_back_does_not_cost_a_readmitted_record(service):
    service.send(delete(1))
    service.wait()
    miss_tombstones(service, add(1, readmit=True))
    service.restart()
    assert service.send(add(1)) == []
    assert released(service) == 20


def test_a_request_that_is_back_gets_no_second_receipt(service):
    service.send(delete(1, request="closed"))
    miss_tombstones(service)
    service.send(delete(2, request="open"))
    service.restart()
    assert [receipt.request for receipt in service.wait()[1:]] == ["open"]


@pytest.mark.parametrize("damage", ["unmarked", "missing", "altered", "unreadable"])
def test_records_that_are_not_the_counted_ones_are_refused(service, damage):
    key, value = list(records(service.entries).items())[7]
    if damage == "unmarked":  # its suppression has ended too
        miss_tombstones(service, delete(7))
        service.entries = {k: v for k, v in service.entries.items() if not k.startswith(b"mark/")}
    elif damage == "missing":
        del service.entries[key]
    else:
        service.entries[key] = value.replace(b'"x":7', b'"x":8' if damage == "altered" else b"?")
    with pytest.raises(StorageError, match="that its ledger counted"):
        service.restart()


@pytest.mark.parametrize("key", [b"shard/*/", b"ledger/m/", b"definition/m/", b"no slashes"])
def test_an_unreadable_entry_is_named_as_damage(service, key):
    service.entries[key] = b'{"form\xff'
    with pytest.raises(StorageError, match="cannot be read"):
        service.restart()
