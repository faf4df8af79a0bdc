"""No event may crash a shard: with Kafka it would come again after every restart."""

import json
import random

import pytest

from support.events import add, delete, drop, forget, publish
from support.memory import MemoryService
from support.service import small_models
from unlearnd.schemas.events import split_body
from unlearnd.schemas.outputs import REJECTION_CODES, Rejection, Release, decode_output

MORE_FEATURES = """
k = { knots = [0, 1, 5] }
d = { dates = ["2020-01-01", "2030-01-01"] }
t = { text = 8 }
v = { vector = 2 }
"""
PRIVACY = "privacy = { epsilon = 1.0, delta = 1e-6, releases = 1000, records = 100 }"
CONFIGS = {
    "open": small_models("m") + MORE_FEATURES,
    "private": small_models("m").replace('publish_every = "0s"', PRIVACY) + MORE_FEATURES,
}
ODD = [
    *(None, True, 0, -1, 2**64, 10**400, 1e308, 5e-324, float("nan"), float("-inf")),
    *("", "m", "*", "\0", "\ud800", "é" * 300, "0" * 32, "0" * 32 + "\n", "9999-12-31", "yes"),
    *([], {}, [[]], [1e308, 1e308], [0, 0], ["x"], [None, 1], {"version": 5, "sequence": 5}),
    {"version": 2**48, "sequence": 2**48, "received_at": float("nan")},
]
KEYS = ["op", "model", "id", "subject", "target", "request", "record", "readmit", "keep", "resume"]


def mutant(generator):
    id = generator.randrange(30)
    event = generator.choice([add(id, id)] * 12 + [delete(id), forget(id), publish(), drop()])
    for _ in range(generator.randrange(3)):
        if isinstance(event.get("record"), dict) and generator.random() < 0.6:
            event["record"] = event["record"] | {generator.choice("xykdtv"): generator.choice(ODD)}
        else:
            event[generator.choice(KEYS)] = generator.choice(ODD)
    data = bytearray(json.dumps(event).encode())
    if generator.random() < 0.1:
        data[generator.randrange(len(data))] = generator.randrange(256)
    return bytes(data)


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_mutated_events_are_applied_or_rejected(config):
    generator, service = random.Random(0), MemoryService(config, seed=0)
    for _ in range(60):
        body = b"\n".join(mutant(generator) for _ in range(100))
        service.send(*split_body(body))
        service.wait(86400)
        service.erase()
        service.restart()
    outputs = [decode_output(encoded.data) for encoded in service.outputs]
    assert any(isinstance(output, Release) for output in outputs)
    codes = {output.code for output in outputs if isinstance(output, Rejection)}
    assert {"bad_json", "bad_event", "bad_value"} <= codes <= set(REJECTION_CODES)
