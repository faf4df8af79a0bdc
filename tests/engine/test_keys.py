"""Every spelling of an id or a subject reaches the same records."""

import random

import pytest

from support.events import add, delete, drop, forget, kinds
from support.memory import MemoryService
from support.service import small_models, small_record
from unlearnd.engine.keys import Hasher
from unlearnd.schemas.errors import ConfigError
from unlearnd.schemas.signing import Blake2b, KeyedHash

CONFIG = small_models("m")
WITH_COLUMN = CONFIG.replace("l2 =", 'id = "row"\nsubject = "who"\nl2 =')
CASELESS = "ignore_case = true\n" + CONFIG
SAME = [
    ("C42   ", "C42"),
    ("\ufeffL1\r", "L1"),
    (12.0, "12"),
    ("12.00", 12),
    ("Pat@Example.org", "pat@EXAMPLE.org "),
    ("3F2B8C1E-7A44-4D09-9B6E-0C5D21AA90F7", "3f2b8c1e-7a44-4d09-9b6e-0c5d21aa90f7"),
]


def removed(service, event):
    return sum(getattr(output, "removed", 0) for output in service.send(event) + service.wait())


@pytest.mark.parametrize(("one", "other"), SAME + [pair[::-1] for pair in SAME])
def test_two_spellings_are_one_key(one, other):
    service = MemoryService(CONFIG)
    service.send(add(one), add(other), add("a", one), add("b", other))
    service.restart()
    assert len(service.shard.models["m"].dataset) == 3
    assert (removed(service, delete(one)), removed(service, forget(one))) == (1, 2)
    assert [r.code for r in service.send(add(other), add("c", other))] == ["suppressed"] * 2


@pytest.mark.parametrize(("one", "other"), [("007", 7), ("aB3", "Ab3"), ("1.5", "1.50")])
def test_anything_else_stays_apart(one, other):
    service = MemoryService(CONFIG)
    service.send(add(one, one))
    assert (removed(service, delete(other)), removed(service, forget(other))) == (0, 0)


def test_another_spelling_of_the_same_add_owes_no_version(service):
    assert service.send(add("4.0", " s2", record=small_record(4))) + service.wait() == []


@pytest.mark.parametrize("key", [1.5, 2.0**53, True, [1]])
def test_a_key_that_may_have_lost_digits_is_rejected_with_the_rule(service, key):
    outputs = service.send(add(key), add(1, key), delete(key), forget(key))
    assert ["must be text or a whole number" in r.reason for r in outputs] == [True] * 4


def test_a_blank_id_is_rejected_and_a_blank_subject_is_none(service):
    [rejection] = service.send(add("  "), add("x", "    "))
    assert rejection.reason == "field 'id' is blank"
    assert service.shard.models["m"].dataset.unattributed == 1


def test_an_add_takes_its_subject_from_the_configured_column():
    service = MemoryService(WITH_COLUMN)
    cells = ["C77", "C77  ", None, "", 88.0, 1.5]
    [rejection] = service.send(
        *(add(id, record=small_record(id) | {"who": who}) for id, who in enumerate(cells)),
        add("own", "D1", record=small_record(0) | {"who": "C77"}),
    )
    assert (rejection.index, rejection.code, "'who'" in rejection.reason) == (5, "bad_value", True)
    assert b"C77" not in b"".join(service.entries.values())
    assert service.shard.models["m"].dataset.unattributed == 2
    assert [removed(service, forget(who)) for who in ("C77", 88, "D1")] == [2, 1, 1]
    assert kinds(service.send(add(9, record=small_record(9) | {"who": "C77"}))) == ["rejected"]


def test_where_the_id_column_is_the_subject_too_the_id_names_the_person():
    service = MemoryService(WITH_COLUMN.replace('"row"', '"who"'))
    service.send(add("c42"))
    assert removed(service, forget("c42")) == 1


def test_ignore_case_folds_everything():
    service = MemoryService(CASELESS)
    service.send(add("AB-1", "Straße"), add("ab-1", "Straße"), add("ab-2", "STRASSE"))
    assert (removed(service, delete("Ab-1")), removed(service, forget("strasse"))) == (1, 1)


@pytest.mark.parametrize(("before", "after"), [(CONFIG, CASELESS), (CASELESS, CONFIG)])
def test_ignore_case_is_fixed_once_records_are_stored(before, after):
    service = MemoryService(after)
    service.restart(before)
    service.send(add("AB-1"))
    with pytest.raises(ConfigError, match="ignore_case"):
        service.restart(after)


def test_suppressions_outlive_turning_ignore_case_on_and_forbid_turning_it_off(service):
    service.send(forget("AB-1"), drop())
    service.restart(CASELESS)
    assert [r.code for r in service.send(add(99, "AB-1 "))] == ["suppressed"]
    service.send(forget("CD-2"))
    with pytest.raises(ConfigError, match="suppressions are stored with ignore_case"):
        service.restart(CONFIG)


def test_a_change_of_case_can_be_taken_back_until_a_key_is_stored_under_it(service):
    """With Kafka, another shard may refuse what this one could accept."""
    service.send(forget("AB-1"), drop())
    service.restart(CASELESS)
    service.wait()
    service.restart(CONFIG)
    assert kinds(service.send(add(98, "ab-1"))) == []


@pytest.mark.parametrize("ignore_case", [False, True])
def test_keys_hash_alike_in_any_company(ignore_case):
    chance, hasher = random.Random(0), Hasher(KeyedHash(b"made up", b"id"), ignore_case)
    texts = ["".join(chance.choices("aaA@.001- é\n", k=chance.randrange(5))) for _ in range(9000)]
    batches = [[0, -1, 2**63, -(2**70)], ["A" * 31, "A" * 32], ["a"] * 2000 + ["1.0"]]
    for keys in batches + [texts[n : n + 2] for n in range(0, 9000, 2)]:
        among_others = hasher.of_plain([*keys, None], Blake2b.of_each)
        assert [*hasher.of_plain(keys, Blake2b.of_each), None] == among_others
