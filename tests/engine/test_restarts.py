"""Opening a journal: under another config, another key, or a newer format."""

import json

import pytest

from support.events import add, delete, drop, forget, kinds, publish
from support.memory import MemoryService
from support.service import small_models
from unlearnd.schemas.errors import ConfigError, StorageError
from unlearnd.schemas.signing import Keyring, Secrets

CONFIG = small_models("m")
PRIVATE = CONFIG.replace(
    'publish_every = "0s"', "privacy = { epsilon = 1.0, delta = 1e-6, releases = 2, records = 99 }"
)


def records(service):
    return b"".join(value for key, value in service.entries.items() if key.startswith(b"record/"))


@pytest.mark.parametrize("change", ["noise = 0.5", "epsilon = 2.0", 'method = "descent"'])
def test_new_settings_retrain_and_the_versions_go_on(service, change):
    service.restart(CONFIG.replace("l2 = 0.01", f"l2 = 0.02\n{change}"))
    [release] = service.wait()
    key, value = change.split(" = ")
    assert (release.version, release.records) == (2, 20)
    assert getattr(release.guarantee, key) == json.loads(value)


def test_a_new_feature_is_missing_until_the_record_is_sent_again(service):
    service.send(add(1, "s0", record={"x": 1, "y": "no", "age": 33}))
    service.restart(CONFIG + "age = { range = [0, 99] }")
    assert [f.name for f in service.wait()[0].features] == ["x", "note", "age"]
    assert b"age" not in records(service)
    service.send(add(1, "s0", record={"x": 1, "y": "no", "age": 33}))
    assert b'"age":33' in records(service)


def test_a_removed_features_values_are_erased(service):
    assert b"note" in records(service)
    service.restart(CONFIG.replace('note = { categories = ["a", "b"] }', ""))
    assert b"note" not in records(service)
    assert service.shard.models["m"].ledger.erasures.oldest is not None
    assert service.wait()[0].records == 20


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"no", "yes"', '"yes", "no"', "label cannot change"),
        ('categories = ["a", "b"]', "range = [0, 1]", "field 'note'"),
    ],
)
def test_a_change_that_would_misread_the_records_is_refused(service, old, new, message):
    before = dict(service.entries)
    with pytest.raises(ConfigError, match=message):
        service.restart(CONFIG.replace(old, new))
    assert service.entries == before


def test_a_feeds_id_column_is_fixed_while_there_are_records(service):
    fed = CONFIG.replace("l2 =", 'id = "key"\nsource = { topic = "t" }\nl2 =')
    service.restart(fed)
    with pytest.raises(ConfigError, match="deletes would miss"):
        service.restart(fed.replace('"key"', '"other"'))


def test_the_label_may_change_after_a_drop(service):
    service.send(drop())
    service.wait()
    service.restart(CONFIG.replace('"no", "yes"', '"yes", "no"'))
    service.send(add(1))
    assert service.wait()[0].label.classes == ("yes", "no")


def test_a_model_without_a_section_keeps_its_data_and_honours_deletions(service):
    service.restart(small_models("other"))
    assert service.wait() == []
    assert service.send(add(50))[0].code == "unknown_model"
    service.send(forget("s1"))
    withdrawal, receipt = service.wait()
    assert (withdrawal.reason.split(":")[0], receipt.removed) == ("retired", 2)
    service.restart(CONFIG)
    assert [(r.version, r.records) for r in service.wait()] == [(3, 18)]


@pytest.mark.parametrize("subjects", [[], ["s1"], ["s1", "s2"]])
def test_a_retired_private_models_versions_do_not_show_whether_it_has_records(subjects):
    service = MemoryService(PRIVATE)
    service.send(*(add(subject, subject) for subject in subjects), publish())
    service.wait()
    service.restart(small_models("other"))
    versions = []
    for subject in ("s1", "s2"):
        service.send(forget(subject))
        versions += kinds(service.wait(86400))
    assert versions == ["withdrawn"]
    assert not records(service)


@pytest.mark.parametrize("config", [CONFIG, PRIVATE.replace("releases = 2", "releases = 9")])
def test_a_spent_budget_cannot_be_refilled(config):
    service = MemoryService(PRIVATE)
    service.send(add(1), publish())
    service.wait()
    service.restart(PRIVATE.replace("l2 = 0.01", "l2 = 0.1"))
    assert service.wait() == []
    with pytest.raises(ConfigError, match="budget is spent"):
        service.restart(config)


def test_turning_privacy_on_spends_nothing_and_closes_open_requests(service):
    service.send(delete(1))
    service.restart(PRIVATE)
    receipt = service.outputs[-1].output
    [withdrawal] = service.wait(86400)
    assert kinds([receipt, withdrawal]) == ["receipt", "withdrawn"]
    assert (receipt.version, withdrawal.spent) == (withdrawal.version, 0)


def test_another_hash_key_is_refused(service):
    service.keyring = Keyring(Secrets.generate())
    with pytest.raises(StorageError, match="another hash key"):
        service.restart()


def test_a_newer_format_is_refused(service):
    service.entries[b"shard/*/"] = b'{"format": 99}'
    with pytest.raises(StorageError, match="upgrade"):
        service.restart()


def test_a_deletion_during_the_first_private_release_gets_a_number_of_its_own():
    service = MemoryService(CONFIG.replace('"0s"', '"1h"'))
    service.send(*map(add, range(5)))
    service.wait()
    assert service.send(delete(0, request="before")) == []
    service.restart(PRIVATE)
    before = service.outputs[-1].output
    service.send(publish())
    finish = service.begin_version()
    [during] = service.send(delete(1, request="during"))
    assert kinds(finish()) == ["release"]
    assert (before.sequence, during.sequence) == (1, 2)

    service.now += 86_400 / 4
    [statement] = service.erase()
    assert statement.through_sequence == 1  # the release that is out still holds the second
