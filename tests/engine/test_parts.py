"""A model in parts, in the engine."""

import dataclasses
import json
import math
import random
from types import SimpleNamespace
from zlib import crc32

import msgspec
import numpy as np
import pytest
from dp_accounting.pld import privacy_loss_distribution
from jsonschema import Draft202012Validator

from support import houses
from support.memory import MemoryService
from unlearnd.cli.json_schema import json_schemas
from unlearnd.client import Model
from unlearnd.client.config_file import parse_config
from unlearnd.client.proof import judge, repeat_events
from unlearnd.engine.message import Message
from unlearnd.engine.settings import ServiceSettings
from unlearnd.engine.shard import Shard
from unlearnd.learning.families import build_learner
from unlearnd.schemas.errors import ConfigError
from unlearnd.schemas.events import split_message
from unlearnd.schemas.outputs import Ensemble, Receipt, Release, Withdrawal, decode_output
from unlearnd.schemas.parts import assemble, published_parts

RECORDS = houses.records(900)
PARTS = ["m#0", "m#1", "m#2"]


def linear(parts=3, loss="ridge"):
    return houses.section(loss, f"parts = {parts}")


def trees(parts=3, loss="ridge"):
    return houses.trees(loss, f"parts = {parts}")


def add(number, record=None, **fields):
    record = record or RECORDS[number]
    return {
        "op": "add",
        "model": "m",
        "id": number,
        "subject": number % 100,
        "record": record,
    } | fields


def versions(service):
    found = (decode_output(e.data) for e in service.outputs)
    return {v.model: v for v in found if isinstance(v, Release | Withdrawal)}


def latest(service):
    service.wait()
    known = versions(service)
    parts = published_parts("m", known.get)
    return assemble("m", parts, known.get) if parts > 1 else known["m"]


def filled(config, numbers=range(600), **options):
    (service := MemoryService(config, **options)).send(*map(add, numbers))
    service.wait()
    return service


def receipts(service, event):
    return [o for o in service.send(event) + service.wait() if isinstance(o, Receipt)]


def part_of(id):
    return crc32(str(id).encode()) % 3


def test_a_record_is_in_the_part_of_its_canonical_id_and_only_that_part_changes():
    service = filled(trees())
    sizes = np.bincount(list(map(part_of, range(600))))
    assert [(v.part, v.parts, v.format, v.records) for v in versions(service).values()] == [
        (part, 3, 2, sizes[part]) for part in range(3)
    ]
    [receipt] = receipts(service, {"op": "delete", "model": "m", "id": " 7.0"})
    assert (receipt.model, receipt.parts, receipt.removed) == (PARTS[part_of(7)], 3, 1)
    assert (latest(service).version, Model(latest(service)).release.records) == (4, 599)


@pytest.mark.parametrize("loss", ["logistic", "softmax", "ridge"])
@pytest.mark.parametrize("family", [linear, trees])
def test_the_model_scores_the_mean_of_its_parts(family, loss):
    ensemble = latest(filled(family(loss=loss)))
    scores = [Model(v)._predictor.scores(RECORDS[600:]) for v in [ensemble, *ensemble.releases]]
    np.testing.assert_allclose(scores[0], np.mean(scores[1:], axis=0), atol=1e-12)
    assert Model(ensemble).explain(RECORDS[:1]).model == "m"


@pytest.mark.parametrize("seed", range(4))
def test_after_any_history_the_trees_are_those_of_a_fresh_service(seed):
    chance, config = random.Random(seed), trees(loss=["logistic", "softmax", "ridge"][seed % 3])
    service, held = filled(config), {number: RECORDS[number] for number in range(600)}
    for _ in range(40):
        for number in chance.sample(range(900), chance.randint(1, 8)):
            if chance.random() < 0.5:
                held[number] = chance.choice(RECORDS)
                service.send(add(number, held[number], readmit=True))
            else:
                held.pop(number, None)
                service.send({"op": "delete", "model": "m", "id": number})
        chance.choice([service.wait, service.wait, service.restart, service.erase])()
    fresh = MemoryService(config)
    fresh.send(*(add(number, held[number]) for number in chance.sample(list(held), len(held))))
    ours, theirs = (
        [(p.base, p.trees) for p in map(typed, latest(s).releases)] for s in (service, fresh)
    )
    assert msgspec.json.encode(ours) == msgspec.json.encode(theirs)
    assert all(grown for _, grown in ours)


def typed(release):
    return Model(release).release


@pytest.mark.parametrize("parts", [2, 8, 64])
def test_linear_parts_keep_epsilon_when_a_request_touches_them_all(parts):
    whole, part = (build_learner(parse_config(linear(n)).models["m"]) for n in (1, parts))
    guarantee, method = part.guarantee, part.model.method
    assert method.tolerance == whole.model.method.tolerance
    assert guarantee.noise == pytest.approx(whole.guarantee.noise * math.sqrt(parts))

    def epsilon(share, releases):
        """If each part's releases are off by this share of what the noise hides."""
        shift = (share + 0.001) * method.tolerance / 0.999
        one = privacy_loss_distribution.from_gaussian_mechanism(
            guarantee.noise, shift, value_discretization_interval=1e-5
        )
        return one.self_compose(releases * parts).get_epsilon_for_delta(guarantee.delta)

    assert 0.99 < epsilon(0.999, 1) < 1.001
    assert 0.95 < epsilon(1 / 16, 240) < 1


def test_a_linear_part_draws_the_noise_that_it_states_and_the_mean_has_a_whole_models():
    service = filled(linear(4))
    noise = []
    for number in range(200):
        service.send(add(0, RECORDS[number]))
        service.wait()
        name = f"m#{crc32(b'0') % 4}"
        secret = service.shard.models[name].learner.model.secret()
        noise += list(versions(service)[name].coefficients - secret)
    assert np.std(noise) == pytest.approx(0.02, rel=0.1)
    assert Model(latest(service)).release.guarantee.noise == pytest.approx(0.01)


@pytest.mark.parametrize("model", [None, "m"])
def test_a_forget_has_a_receipt_from_each_part_and_one_alone_is_incomplete(model):
    service = filled(trees())
    found = receipts(service, {"op": "forget", "model": model, "subject": 5})
    assert sorted(r.model for r in found) == PARTS
    assert (sum(r.removed for r in found), len({r.request for r in found})) == (6, 1)
    assert {r.models for r in found} == {None if model else ("m#0",)}
    assert not any(verdict.incomplete for verdict in judge(found, service.now))
    assert judge(found[:2], service.now)[0].lacking == (found[2].model,)
    assert [o.code for o in service.send(*(add(n) for n in (605, 705, 805)))] == ["suppressed"] * 3


@pytest.mark.parametrize("family", [linear, trees])
def test_parts_that_are_empty_dropped_small_or_of_one_class_keep_the_model_serving(family):
    service = filled(family(loss="logistic"))
    assert len(receipts(service, {"op": "drop", "model": "m"})) == 3
    assert latest(service).reason == "dropped"
    service.send(*(add(n) for n in range(900) if part_of(n) == 1))
    alone = Model(latest(service))
    service.send(*(add(n) for n in range(9) if part_of(n) == 2))
    service.send(*(add(n) for n in range(300) if part_of(n) == 0 and RECORDS[n]["dear"] == "no"))
    assert len(latest(service).parts) == 3
    assert alone.evaluate(RECORDS).auc > 0.5
    if family is trees:
        assert np.all(Model(latest(service)).predict_proba(RECORDS) == alone.predict_proba(RECORDS))


def test_the_first_part_has_a_version_even_if_no_record_is_its():
    ensemble = latest(filled(linear(), [n for n in range(20) if part_of(n) == 2]))
    assert [part.model for part in ensemble.releases] == ["m#2"]


def test_any_other_withdrawal_of_a_part_withdraws_the_model():
    service = filled(linear())
    service.restart("# no models")
    [receipt] = receipts(service, {"op": "delete", "model": "m", "id": 7})
    assert (receipt.removed, latest(service).reason[:7]) == (1, "retired")
    service.restart(linear())
    assert len(latest(service).parts) == 3


def test_while_a_new_config_spreads_the_parts_of_one_form_serve():
    old, new = (latest(filled(family())) for family in (linear, trees))
    mixed = msgspec.structs.replace(old, parts=[old.parts[0], *new.parts[1:]])
    expected = Model(msgspec.structs.replace(new, parts=new.parts[1:])).predict(RECORDS)
    assert np.all(Model(mixed).predict(RECORDS) == expected)


@pytest.mark.parametrize(("old", "new"), [(1, 3), (3, 1), (3, 4), (4, 2)])
def test_parts_change_only_after_a_drop(old, new):
    service = filled(linear(old), [7])
    with pytest.raises(ConfigError, match=f"while the model has records. Put it back to {old}"):
        service.restart(linear(new))
    service.restart(linear(old))
    receipts(service, {"op": "drop", "model": "m"})
    service.restart(linear(new))
    service.send({"op": "publish", "model": "m"})
    assert latest(service).reason == "empty"
    service.send(*map(add, range(100)))
    assert isinstance(latest(service), Ensemble if new > 1 else Release)
    assert Model(latest(service)).release.records == 100


@pytest.mark.parametrize(("old", "new"), [(1, 3), (3, 1), (3, 4)])
def test_parts_cannot_change_under_suppressions(old, new):
    service = filled(linear(old), [7])
    service.send({"op": "delete", "model": "m", "id": 7}, {"op": "drop", "model": "m"})
    with pytest.raises(ConfigError, match=r"suppressions would be in the wrong parts.*new model"):
        service.restart(linear(new))


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ("parts = 2\nprivacy = { epsilon = 1, delta = 1e-6, releases = 3 }", "remove one of"),
        ('parts = 2\nmethod = "descent"', 'needs method = "checked" or "boosting"'),
        ("parts = 0", "parts: Expected `int` >= 1"),
        ("parts = 257", "<= 256"),
    ],
)
def test_parts_are_refused_with_the_fix(keys, error):
    with pytest.raises(ConfigError, match=error):
        parse_config(houses.section("logistic", keys).replace('"0s"', '"1s"'))


def test_a_part_that_does_not_exist_is_rejected():
    service = filled(linear() + houses.section(name="whole"))
    events = ({"op": "publish", "model": name} for name in ("m#3", "m#01", "whole#0", "x#0"))
    assert [o.code for o in service.send(*events)] == ["unknown_model"] * 4


def two_shards(*configs):
    keyring = MemoryService("# no models").keyring
    settings = (ServiceSettings(parse_config(c), keyring, str, partitions=2) for c in configs)
    return [Shard(own, {}, 0, partition) for partition, own in enumerate(settings)]


def apply(shard, *events, **message):
    return shard.apply([Message([json.dumps(e).encode() for e in events], 0, **message)], 0)


def pass_on(home, other):
    forwards = home.take_commit().forwards
    return other.apply(
        [Message(split_message(f.message), 0, None, True, route=f.route) for f in forwards], 0
    )


def test_a_forget_that_overtakes_a_readmission_on_its_way_to_a_part_still_removes_it():
    home, other = two_shards(linear(), linear())
    number = next(n for n in range(100) if part_of(n) == 1)
    apply(home, add(number, readmit=True))
    for shard in other, home:
        apply(shard, {"op": "forget", "subject": number, "request": "r"}, fanned_out=True)
    pass_on(home, other)
    [request] = other.models["m#1"].ledger.open_requests.values()
    assert (request.removed, len(other.models["m#1"].dataset)) == (1, 0)


@pytest.mark.parametrize("config", [linear(4), "# no models"])
def test_a_worker_with_another_config_rejects_routed_events_and_never_sends_them_back(config):
    home, other = two_shards(linear(), config)
    apply(home, add(next(n for n in range(100) if part_of(n) == 1)))
    assert [r.code for r in pass_on(home, other).rejections] == ["unknown_model"]
    assert not other.take_commit().forwards


def test_a_worker_without_the_router_refuses_fewer_parts_too():
    home, other = two_shards(linear(), linear())
    apply(home, *map(add, range(20)))
    pass_on(home, other)
    entries = {key: value for key, value in other.take_commit().entries.items() if value}
    settings = dataclasses.replace(other.settings, config=parse_config(linear(1)))
    with pytest.raises(ConfigError, match=r"while the model has records\. Put it back to 3"):
        Shard(settings, entries, 0, 1)


def test_every_part_of_a_retired_model_answers_a_forget_until_it_is_dropped():
    service = filled(linear(), [7])
    service.restart("# no models")
    found = receipts(service, {"op": "forget", "subject": 7})
    assert [verdict.incomplete for verdict in judge(found, service.now)] == [False] * 3
    receipts(service, {"op": "drop", "model": "m"})
    assert receipts(service, {"op": "forget", "subject": 8}) == []


def reapplied(backup, found, config, parts):
    restored = MemoryService(config, keyring=backup.keyring, entries=backup.entries)
    restored.send(*map(msgspec.json.encode, repeat_events(found, {"m": parts}, "again")))
    return restored


@pytest.mark.parametrize(
    ("event", "left"), [({"op": "drop"}, 0), ({"op": "forget", "subject": 5}, 594)]
)
def test_one_parts_receipt_is_enough_to_reapply_its_event_to_all(event, left):
    service = filled(linear())
    backup = SimpleNamespace(keyring=service.keyring, entries=dict(service.entries))
    first, *_ = receipts(service, event | {"model": "m"})
    restored = reapplied(backup, [first], linear(), 3)
    assert sum(len(part.dataset) for part in restored.shard.models.values()) == left


def test_receipts_from_other_parts_than_the_backups_are_reapplied_to_all_or_left():
    service = filled(linear(), range(50))
    older = SimpleNamespace(keyring=service.keyring, entries=dict(service.entries))
    found = receipts(service, {"op": "drop", "model": "m"})
    service.restart(linear(4))
    service.send(*map(add, range(50)))
    newer = SimpleNamespace(keyring=service.keyring, entries=dict(service.entries))
    for id in range(10):
        found += receipts(service, {"op": "delete", "model": "m", "id": id})
    for backup, parts, left in (older, 3, 0), (newer, 4, 40):
        restored = reapplied(backup, found, linear(parts), parts)
        assert sum(len(part.dataset) for part in restored.shard.models.values()) == left
        assert [o.code for o in restored.send(*map(add, range(10))) if hasattr(o, "code")] == [
            "suppressed"
        ] * 10


def test_versions_and_receipts_fit_the_json_schema():
    schema = Draft202012Validator(json_schemas()["outputs.json"])
    service = filled(trees())
    receipts(service, {"op": "forget", "subject": 5})
    for document in [msgspec.json.encode(latest(service)), *(e.data for e in service.outputs)]:
        schema.validate(json.loads(document))
