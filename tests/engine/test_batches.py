"""Events that are read together, or the short way, do what they do one by one.

Only the order in which records are held may differ.
"""

import gc
import itertools
import json
import math
import random
import tracemalloc
import weakref

import pytest
from msgspec.structs import replace

from support.events import add, delete, drop, forget
from unlearnd.client.config_file import parse_config
from unlearnd.engine.message import Message
from unlearnd.engine.model import Model
from unlearnd.engine.plain import PlainReader
from unlearnd.engine.plain_json import PlainArray, plain_array
from unlearnd.engine.settings import ServiceSettings
from unlearnd.engine.shard import Shard
from unlearnd.engine.sync import Syncs
from unlearnd.schemas.events import split_message
from unlearnd.schemas.signing import Keyring, Secrets
from unlearnd.streams.blake2 import digests

KEYRING = Keyring(Secrets.generate())
NOW = 1_800_000_000.0
SECTION = """
[models.{name}]
loss = "logistic"
label = {{ column = "y", classes = ["no", "yes"] }}
{more}
[models.{name}.features]
x = {{ range = [0, 100] }}
"Ünï" = {{ categories = ["a", 1, false] }}
"""
BUDGET = "privacy = { epsilon = 1.0, delta = 1e-6, releases = 2, records = 99, per_subject = 2 }"
MODELS = {
    "m": SECTION.format(name="m", more=""),
    "by_column": SECTION.format(name="by_column", more='subject = "x"'),
    "text": SECTION.format(name="text", more="") + "t = { text = 8 }\n",
    "quoted": SECTION.format(name="quoted", more="") + "'a\"b' = { range = [0, 1] }\n",
    "parts": SECTION.format(name="parts", more="parts = 2"),
    "private": SECTION.format(name="private", more=BUDGET),
}
GOOD = {
    "x": [None, 0, 7, -0.0, 7.0, 1e15, 10**30, 0.25],
    "Ünï": [None, "a", "é\n", 1, 1.0, False, True],
}
BAD = ["7", math.nan, [1], {"a": 1}, 10**400, "\ud800"]


def random_event(chance, models, bad):
    def key():
        n = chance.randrange(2000)
        odd = [f"{n}.0", float(n), f" {n}", f"P{n}@x.org", f"p{n}@x.org", f"C{n}", f"c{n}", " "]
        return chance.choice([n, str(n)] if chance.random() < 0.8 else odd)

    model, draw = chance.choice(models), chance.random()
    if draw < 0.15:
        return delete(key(), model, feed=chance.random() < 0.3)
    if draw < 0.18:
        return forget(key(), model=chance.choice([model, None]))
    if draw < 0.181:
        return drop(model)
    record = {name: chance.choice(cells) for name, cells in GOOD.items() if chance.random() < 0.9}
    record["y"] = chance.choice(["no", "yes"])
    if chance.random() < bad:
        record[chance.choice(["x", "Ünï", "y", "t"])] = chance.choice(BAD)
    options = [{"readmit": True}, {"feed": True}, {"keep": ["x"]}, {"request": "r"}, {"new": 1}]
    more = chance.choice(options) if chance.random() < 0.1 else {}
    return add(key(), key() if chance.random() < 0.7 else None, model, record, **more)


def outcome(config, batches, **settings):
    names = map(str, itertools.count())
    shard = Shard(ServiceSettings(config, KEYRING, names.__next__, **settings), {}, NOW)
    reached = set()
    for batch in batches:
        reached |= shard.apply(batch, NOW).models
    commit = shard.take_commit()
    steps = [(m.step.changes, m.step.ops, m.step.unseen) for m in shard.models.values()]
    return commit.entries, commit.outputs, commit.unsigned, steps, reached


def answers_of(monkeypatch, kind, name):
    answers, method = [], getattr(kind, name)
    monkeypatch.setattr(kind, name, lambda *a: answers.append(method(*a)) or answers[-1])
    return answers


def as_messages(chance, events):
    return [
        Message(
            [json.dumps(event).encode()], NOW, no_room="full" if chance.random() < 0.01 else None
        )
        for event in events
    ]


def assert_same_one_by_one(config, messages, monkeypatch):
    monkeypatch.setattr("unlearnd.engine.lookahead._STRETCH_BYTES", 150_000)
    together = outcome(config, [messages])
    monkeypatch.setattr("unlearnd.engine.shard.has_a_short_way", lambda config: False)
    assert outcome(config, [[message] for message in messages]) == together


@pytest.mark.parametrize("top", ["", "ignore_case = true"])
@pytest.mark.parametrize("bad", [0, 0.05])
@pytest.mark.parametrize("models", [["m"], list(MODELS)], ids=["one", "several"])
def test_a_batch_leaves_what_its_events_leave_one_by_one(top, bad, models, monkeypatch):
    config, chance = parse_config(top + "".join(map(MODELS.get, models))), random.Random(0)
    events = [random_event(chance, models, bad) for _ in range(6000)]
    for place in range(0, len(events), 75):  # an add is left if a key is marked after it is read
        late = add(f"late{place}", f"s{place}", record={"x": 1, "y": "no"})
        events[place:place] = forget(late["subject"], model="m"), late
    taken = answers_of(monkeypatch, Model, "add_if_new")
    assert_same_one_by_one(config, as_messages(chance, events), monkeypatch)
    assert 50 < taken.count([]) < len(taken) - 50


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("ids", [30, 3000])
def test_adds_that_pass_deletes_leave_what_they_leave_in_order(seed, ids, monkeypatch):
    """Nearly all of these are plain, so runs of adds are long, and ids come back within them."""
    config, chance = parse_config(MODELS["m"] + MODELS["text"]), random.Random(seed)

    def event(place):
        id, model = place + chance.randrange(ids), chance.choice(["m", "text"])
        new = add(id, f"s{chance.randrange(place + 1)}", model, {"x": place, "y": "no"})
        others = delete(id, model), forget(new["subject"], model=model), drop(model)
        return chance.choices([new, *others], [80, 19, 0.9, 0.1])[0]

    runs, add_if_new = [], Model.add_if_new
    monkeypatch.setattr(Model, "add_if_new", lambda *a: runs.append(a[1]) or add_if_new(*a))
    messages = [Message([json.dumps(event(place)).encode()], NOW) for place in range(1500)]
    assert_same_one_by_one(config, messages, monkeypatch)
    assert sum(run.places[-1] - run.places[0] >= len(run.places) for run in runs) > 20


@pytest.mark.parametrize("model", ["m", "by_column"])
def test_unchanged_rows_of_syncs_count_as_they_do_one_by_one(model, monkeypatch):
    config, chance = parse_config(MODELS[model]), random.Random(0)
    events = [random_event(chance, [model], bad=0) for _ in range(2000)]
    adds = [event for event in events if event["op"] == "add"][-400:]
    runs = {"first": "begin", "second": "begin", "dry": "rehearse"}

    def steps(name=None):
        return [{"op": "sync", "model": model, "run": r, "step": name or runs[r]} for r in runs]

    for _ in range(8):
        events += steps()
        for old in chance.choices(adds, k=1000):
            row = old | {"op": "sync_row", "run": chance.choice([*runs, "over", None])}
            changed = row | {"record": {"x": 1, "y": "no"}}
            others = [changed, old | {"readmit": True}, delete(old["id"], model, feed=True)]
            others += [forget(old["subject"], model=chance.choice([model, None]))]
            events.append(chance.choices([row, *others], [85, 6, 6, 2, 1])[0])
        events += steps("end")
    taken = answers_of(monkeypatch, Syncs, "count_if_unchanged")
    assert_same_one_by_one(config, as_messages(chance, events), monkeypatch)
    assert min(taken.count(True), taken.count(False)) > 50


@pytest.mark.parametrize("top", ["", "ignore_case = true"])
@pytest.mark.parametrize("model", ["m", "by_column", "text"])
def test_an_array_that_is_decoded_whole_leaves_what_it_leaves_when_split(top, model, monkeypatch):
    """Many of these have a plain shape but go the general way, for a key, a value or the room."""
    config, chance = parse_config(top + MODELS[model] + MODELS["parts"]), random.Random(0)
    decoders = Shard(ServiceSettings(config, KEYRING, str), {}, NOW).decoders
    events = [random_event(chance, [model], bad=0.05) for _ in range(6000)]
    plain = [event for event in events if plain_array(json.dumps([event]).encode(), decoders)]
    whole, split = [], []
    for number in range(120):
        array = chance.choices(plain if number % 4 else events, k=chance.choice([1, 2, 150]))
        data, no_room = json.dumps(array).encode(), "full" if number % 25 == 0 else None
        split.append(Message(split_message(data), NOW + number, no_room=no_room))
        whole.append(replace(split[-1], events=plain_array(data, decoders) or split[-1].events))
    assert 90 <= sum(isinstance(message.events, PlainArray) for message in whole) < 120
    together = outcome(config, [whole], hash_many=digests)
    assert {o.code for o, _ in together[1]} >= {"suppressed", "bad_value", "no_room", "bad_event"}
    monkeypatch.setattr("unlearnd.engine.shard.has_a_short_way", lambda config: False)
    assert outcome(config, [[message] for message in split]) == together


@pytest.mark.parametrize(("features", "longest"), [(0, 990_000), (125, 247_500)])
def test_no_array_is_decoded_whole_that_could_take_much_memory(features, longest):
    decoders = shard_of(wide_model(features)).decoders
    data = json.dumps([add(1, record={"y": "no"})]).encode()
    assert len(plain_array(data.ljust(longest), decoders)) == 1
    assert plain_array(data.ljust(longest + 1), decoders) is None


def test_the_longest_array_holds_no_event_that_is_too_large_once_encoded_again():
    shard = shard_of(MODELS["text"])
    form = b'[{"op":"add","model":"text","id":" 1","record":{"x":1e15,"y":"no","t":"%b"}}]'
    data = form % (b"a" * (shard.decoders["text"].longest_array - len(form % b"")))
    assert shard.apply([Message(plain_array(data, shard.decoders), NOW)], NOW).rejections == []
    assert len(shard.models["text"].dataset) == 1


def test_long_events_are_read_a_few_at_a_time_even_if_they_are_decoded(monkeypatch):
    shard, read = shard_of(MODELS["text"]), answers_of(monkeypatch, PlainReader, "hash_ids")
    events = [add(n, None, "text", {"y": "no", "t": "a" * 400_000}) for n in range(12)]
    arrays = [plain_array(json.dumps([event]).encode(), shard.decoders) for event in events]
    shard.apply([Message(array, NOW) for array in arrays], NOW)
    assert list(map(len, read)) == [3] * 4


def test_a_suppressed_add_takes_no_other_off_the_short_way(monkeypatch):
    shard, general = shard_of(MODELS["m"]), answers_of(monkeypatch, Model, "store")
    shard.apply([Message([json.dumps(delete(700)).encode()], NOW)], NOW)
    events = [json.dumps(add(id, record={"x": 1, "y": "no"})).encode() for id in range(2000)]
    [rejection] = shard.apply([Message(events, NOW)], NOW).rejections
    assert (rejection.code, rejection.index) == ("suppressed", 700)
    assert (len(shard.models["m"].dataset), general) == (1999, [])


def test_records_that_are_sent_again_are_not_encoded_for_the_short_way(monkeypatch):
    shard, read = shard_of(MODELS["m"]), answers_of(monkeypatch, PlainReader, "_examples")
    events = [json.dumps(add(id, record={"x": 1, "y": "no"})).encode() for id in range(300)]
    for batch in events[:200], events:
        assert shard.apply([Message(batch, NOW)], NOW).rejections == []
    assert (list(map(len, read)), len(shard.models["m"].dataset)) == ([200, 100], 300)


def wide_model(features):
    return MODELS["m"] + "".join(f"f{n} = {{ range = [0, 1] }}\n" for n in range(features))


def shard_of(config):
    return Shard(ServiceSettings(parse_config(config), KEYRING, lambda: "r"), {}, NOW)


@pytest.mark.parametrize(
    "bad", [{"record": {"x": "7", "y": "no"}}, {"id": []}, {"record": {"x": 1}}]
)
def test_a_bad_event_keeps_no_batch_in_memory_until_cycles_are_collected(bad):
    class Events(list):
        pass

    shard, good = shard_of(MODELS["m"]), add(1, record={"x": 1, "y": "no"})
    events = Events(json.dumps(event).encode() for event in (good, good | bad))
    alive = weakref.ref(events)
    gc.disable()
    try:
        assert len(shard.apply([Message(events, NOW)], NOW).rejections) == 1
        del events
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("features", [100, 1000])
def test_short_records_of_a_wide_model_take_little_memory(features):
    shard = shard_of(wide_model(features))
    events = [json.dumps(add(n, record={"f1": 1, "y": "no"})).encode() for n in range(10_000)]
    tracemalloc.start()
    rejections = shard.apply([Message(events, NOW)], NOW).rejections
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (rejections, len(shard.models["m"].dataset)) == ([], 10_000)
    assert peak < 20_000_000
