"""A fetch is cut into batches, whose number is all that bounds the events that await a commit."""

import json
from types import SimpleNamespace

import pytest

from support.events import add
from unlearnd.workers.kafka.intake import _batches


@pytest.mark.parametrize(("text", "counts"), [(1, [1400, 1400, 200]), (1000, [977] * 3 + [69])])
def test_a_batch_holds_neither_many_events_nor_many_bytes(text, counts):
    value = json.dumps(add(1, record={"t": "a" * text})).encode().ljust(text + 74)
    fields = {"value": value, "serialized_value_size": len(value), "headers": (), "timestamp": 0}
    fetch = [SimpleNamespace(**fields, partition=0, offset=offset) for offset in range(3000)]
    batches = list(_batches(fetch, {}))
    assert list(map(len, batches)) == counts
    assert [message.offset for batch in batches for message in batch] == list(range(3000))
