"""What each event does to the records and to the suppressions."""

import json

import pytest

from support.events import add, delete, drop, forget, kinds, publish
from support.memory import MemoryService
from support.service import small_models, small_record
from unlearnd.schemas.outputs import REJECTION_CODES, release_hash
from unlearnd.schemas.times import instant

DAY = 86400


def test_a_receipt_names_the_first_version_without_the_record(service):
    received = service.now
    assert service.send(delete(3, request="ticket")) == []
    release, receipt = service.wait()
    assert (release.version, release.records) == (2, 19)
    assert (receipt.version, receipt.removed, receipt.request) == (2, 1, "ticket")
    assert receipt.release_hash == release_hash(service.outputs[-2].data)
    assert instant(receipt.erase_by) == received + DAY
    assert instant(receipt.suppressed_until) == received + 90 * DAY
    service.keyring.public_keys.verify(service.outputs[-1].data)


def test_an_unknown_id_gets_its_receipt_at_once_and_is_suppressed(service):
    [receipt] = service.send(delete("late"))
    assert (receipt.removed, receipt.version) == (0, 1)
    assert receipt.release_hash == release_hash(service.outputs[0].data)
    assert service.send(add("late"))[0].code == "suppressed"
    assert service.wait() == []


def test_before_any_release_a_receipt_names_version_zero():
    [receipt] = MemoryService(small_models("m")).send(delete(1))
    assert (receipt.version, receipt.release_hash) == (0, None)


def test_a_repeated_request_waits_for_the_same_version(service):
    assert service.send(delete(3, request="r"), delete(3, request="r")) == []
    _, first, second = service.wait()
    assert [(r.removed, r.version, r.sequence) for r in (first, second)] == [(1, 2, 1), (0, 2, 2)]


def test_an_identical_add_changes_nothing(service):
    entries = dict(service.entries)
    same = dict(reversed(small_record(4).items())) | {"undeclared": "ignored"}
    service.send(add("4", "s2", record=same))
    assert service.wait() == []
    assert [key for key in entries if entries[key] != service.entries[key]] == [b"shard/*/"]


def test_a_replacement_is_unlearned_and_erased_but_has_no_receipt(service):
    service.send(add(4, "s2", record={"x": 77.125, "y": "no"}))
    [release] = service.wait()
    assert release.records == 20
    erasures = service.shard.models["m"].ledger.erasures
    assert erasures.oldest is not None
    service.wait(DAY / 4)
    assert service.erase() == []
    assert erasures.oldest is None


def test_the_journal_holds_neither_ids_nor_subjects_nor_undeclared_fields():
    service = MemoryService(small_models("m"))
    service.send(add("the-id", "the-subject", record={"x": 1, "y": "no", "email": "the-email"}))
    stored = b"".join(key + value for key, value in service.entries.items())
    assert b'"x":1' in stored
    assert b"the-" not in stored


def test_forget_removes_all_of_a_subjects_records_for_good(service):
    service.send(add("anonymous"), forget("s1", model="m"))
    release, receipt = service.wait()
    assert (release.records, receipt.removed, receipt.unattributed) == (19, 2, 1)
    assert receipt.suppressed_until == "forever"
    assert service.send(add(2))[0].code == "suppressed"
    service.wait(1000 * DAY)
    service.restart()
    assert service.send(add("new", "s1"))[0].code == "suppressed"


def test_forget_follows_a_record_to_its_new_subject(service):
    service.send(add(0, "s9"), forget("s0"), forget("s9"))
    assert [receipt.removed for receipt in service.wait()[1:]] == [1, 3]


def test_forget_with_no_model_covers_models_added_or_dropped_later(service):
    service.restart(small_models("m", "n"))
    service.send(add(1, "s1", model="n"), forget("s1"))
    receipts = [output for output in service.wait() if kinds([output]) == ["receipt"]]
    assert {(r.model, r.removed, r.models) for r in receipts} == {
        ("m", 2, ("m", "n")),
        ("n", 1, ("m", "n")),
    }
    service.send(drop())
    service.restart(small_models("m", "later"))
    rejections = service.send(add("x", "s1"), add("x", "s1", model="later"))
    assert [rejection.code for rejection in rejections] == ["suppressed"] * 2


def test_a_deleted_id_is_free_again_after_suppress_for(service):
    service.send(delete(3))
    service.wait(90 * DAY - 1)
    assert service.send(add(3))[0].code == "suppressed"
    service.wait(2)
    assert service.send(add(3)) == []


def test_marks_expire_by_the_time_of_the_events_and_not_by_the_clock(service):
    def marks():
        service.shard.expire_suppressions(elapsed=1e9)
        service.commit()
        return [key for key in service.entries if key.startswith(b"mark/")]

    service.send(delete(3))
    service.wait(91 * DAY)
    assert marks()
    service.send()
    assert not marks()


def test_a_message_of_too_many_events_is_one_rejection(service):
    assert [rejection.code for rejection in service.send(*[b"1"] * 100_001)] == ["too_large"]


@pytest.mark.parametrize("name", ["Infinity-7", "NaN", "🙂"])
def test_an_oversized_event_is_rejected_under_its_own_name(service, name):
    event = add(100, record={"note": "x" * 1_000_000}, request=name)
    [rejection] = service.send(json.dumps(event).encode())
    assert (rejection.code, rejection.request) == ("too_large", name)


def test_readmit_frees_the_id_but_not_the_subject(service):
    service.send(forget("s1"), add(2, "s1", readmit=True), delete(9), add(9, readmit=True))
    assert service.wait()[0].records == 19
    assert service.send(add(9, record={"x": 1, "y": "no"})) == []
    assert service.send(add(3, "s1"))[0].code == "suppressed"


def test_a_feed_readmits_only_what_it_deleted_itself(service):
    service.send(delete(1, feed=True), delete(2), delete(2, feed=True))
    [rejection] = service.send(add(1, feed=True), add(2, feed=True))
    assert (rejection.code, rejection.index) == ("suppressed", 1)


def test_a_feeds_rejected_update_takes_the_old_values_with_it(service):
    service.send(forget("gone"))
    assert kinds(service.send(add(1, "gone"), add(2, "gone", feed=True))) == ["rejected"] * 2
    assert service.wait()[0].records == 19


def test_a_model_that_loses_its_last_record_is_withdrawn_until_the_next_add(service):
    service.send(*(delete(i) for i in range(20)))
    withdrawal, *receipts = service.wait()
    assert (withdrawal.reason, {r.version for r in receipts}) == ("empty", {2})
    assert service.send(delete("other"))[0].version == 2
    service.send(add("new"))
    assert [(r.version, r.records) for r in service.wait()] == [(3, 1)]


def test_drop_keeps_suppressions_and_versions(service):
    service.send(delete(1), drop())
    withdrawal, _, receipt = service.wait(0)
    assert (withdrawal.reason, receipt.op, receipt.removed) == ("dropped", "drop", 19)
    assert not [key for key in service.entries if key.startswith(b"record/")]
    service.restart()
    assert kinds(service.send(add(1), add(2))) == ["rejected"]
    assert service.wait()[0].version == 3


def test_publish_with_no_change_draws_no_new_noise(service):
    service.send(publish())
    [again] = service.wait(0)
    assert again.version == 2
    assert again.coefficients == service.outputs[0].output.coefficients


def encoded(**record):
    return json.dumps(add("x", record={"x": 1, "y": "no"} | record)).encode()


BAD = {
    "broken JSON": (b'{"op": "add", "SECRET', "bad_json", "not JSON"),
    "not UTF-8": (b'{"op": "add", "id": "SECRET\xff"}', "bad_json", "UTF-8"),
    "half a surrogate": (encoded(note="SECRET\ud800"), "bad_json", "UTF-8"),
    "empty": (b"", "bad_json", "not JSON"),
    "not an object": (b'"SECRET"', "bad_event", "object"),
    "unknown op": ({"op": "SECRET", "model": "m"}, "unknown_op", "'op'"),
    "op of a wrong type": ({"op": ["SECRET"], "model": "m"}, "unknown_op", "'op'"),
    "unknown model": (add("SECRET", model="other"), "unknown_model", "'model'"),
    "impossible model": (add(1, model="a/SECRET"), "unknown_model", "'model'"),
    "no model": ({"op": "delete", "id": "SECRET"}, "bad_event", "model"),
    "no id": ({"op": "delete", "model": "m"}, "bad_event", "id"),
    "id of a wrong type": (delete(["SECRET"]), "bad_event", "'id'"),
    "endless request": (delete(1, request=10**400), "bad_event", "'request'"),
    "bad target": (delete(None, target="SECRET"), "bad_event", "'target'"),
    "unknown label": (encoded(y="SECRET"), "unknown_label", "'y'"),
    "wrong type": (encoded(x="SECRET"), "bad_value", "'x'"),
    "NaN": (encoded(x=float("nan")), "bad_value", "'x'"),
    "overflow": (encoded(x=12345).replace(b"12345", b"1e999"), "bad_value", "'x'"),
    "endless digits": (encoded(x=12345).replace(b"12345", b"9" * 5000), "bad_json", "digits"),
    "over 1 MB": (encoded(note="SECRET" * 200_000), "too_large", "1,000,000"),
    "nested": (encoded(z=12345).replace(b"12345", b"[" * 40 + b"]" * 40), "too_deep", "32"),
    "bottomless": (b'{"a":' * 100_000, "too_deep", "32"),
}


@pytest.mark.parametrize(("event", "code", "named"), BAD.values(), ids=BAD)
def test_a_bad_event_is_rejected_and_its_neighbours_are_applied(service, event, code, named):
    [rejection] = service.send(add(100), event, add(101))
    assert (rejection.code, rejection.index) == (code, 1)
    assert code in REJECTION_CODES
    assert named in rejection.reason
    assert b"SECRET" not in service.outputs[-1].data
    assert service.wait()[0].records == 22
