"""A fetch is cut into batches, whose number is all that bounds the events that await a commit."""

import itertools
import json
import random
import tracemalloc
from types import SimpleNamespace

import pytest

from support.events import add, delete, forget
from support.service import small_models
from unlearnd.client.config_file import parse_config
from unlearnd.engine.settings import ServiceSettings
from unlearnd.engine.shard import Shard
from unlearnd.schemas.signing import Keyring, Secrets
from unlearnd.schemas.topics import FORWARDED_HEADER
from unlearnd.workers.kafka.batches import batches

NOW = 1_800_000_000
KEYRING = Keyring(Secrets.generate())


def record(offset, value, timestamp=0, headers=()):
    return SimpleNamespace(offset=offset, value=value, timestamp=timestamp, headers=headers)


@pytest.mark.parametrize(
    ("text", "appended_together", "counts"),
    [
        (1, 1, [1400, 1400, 200]),
        (1, 3000, [2800, 200]),
        (1000, 1, [977] * 3 + [69]),
        (1000, 3000, [1000] * 3),
        (20_000, 3000, [53] * 56 + [32]),
    ],
)
def test_a_batch_holds_neither_many_events_nor_many_bytes(text, appended_together, counts):
    value = json.dumps(add(1, record={"t": "a" * text})).encode()[:-1].ljust(text + 73) + b"}"
    fetch = [record(offset, value, offset // appended_together) for offset in range(3000)]
    cut = list(batches(fetch, 0, {}))
    assert [sum(len(message.events) for message in batch) for batch in cut] == counts
    offsets = [m.offset + n for batch in cut for m in batch for n in range(len(m.events))]
    assert offsets == list(range(3000))


def test_a_large_fetch_is_never_copied_whole():
    value = json.dumps(add(1, record={"t": "a" * 500_000})).encode() + b"\n"
    tracemalloc.start()
    next(batches([record(offset, value) for offset in range(100)], 0, {}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * len(value)


def random_fetch(chance):
    offset = 7
    for appended in range(150):
        for _ in range(chance.choice([1, 2, 10, 10, 120])):
            id, model = chance.randrange(300), chance.choice(["a", "b", "c", "parted", "unknown"])
            bad = add(id, model=model, record={"x": "?"})
            events = [add(id, f"s{id}", model), delete(id, model), bad, forget(f"s{id}")]
            value = json.dumps(chance.choices(events, [20, 4, 2, 1])[0]).encode()
            odd = [None, b"", b"{", b" " + value, value + b"\r\n", b"[%b,%b]" % (value, value)]
            value = chance.choice([*odd, value + b"," + value]) if chance.random() < 0.01 else value
            headers = [(FORWARDED_HEADER, b"5")] if chance.random() < 0.005 else []
            yield record(offset, value, NOW * 1000 + appended, headers)
            offset += 1 + (chance.random() < 0.005)  # as over a transaction's marker


@pytest.mark.parametrize("partition", [0, 1, 2])  # the last is one that the topic gained
def test_records_that_are_joined_do_what_they_do_one_by_one(partition):
    parted = small_models("parted").replace("l2 =", "parts = 4\nl2 =")
    config = parse_config(small_models("a", "b", "c") + parted)
    fetch = list(random_fetch(random.Random(partition)))

    def outcome():
        names = map(str, itertools.count())
        settings = ServiceSettings(config, KEYRING, names.__next__, partitions=2)
        shard = Shard(settings, {}, NOW, partition % 2)
        cut = list(batches(fetch, partition, shard.decoders))
        for batch in cut:
            shard.apply(batch, NOW + 1)
        assert shard.position(partition) == fetch[-1].offset + 1
        return sum(map(len, cut)), shard.take_commit()

    messages, joined = outcome()
    assert messages < len(fetch)
    assert joined.outputs
    assert joined.forwards
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("unlearnd.workers.kafka.batches._lone_events", lambda run: None)
        assert outcome() == (len(fetch), joined)
