"""The paper's methods in a real service, embedded and on Kafka."""

import json

from support import people
from unlearnd.learning.convex.paper import PAPER_METHODS


def test_each_method_learns_and_gives_a_receipt(deploy, either_broker):
    sections = [
        people.section(method=name, l2=0.02, noise=0.01).replace("models.m", f"models.{name}")
        for name in PAPER_METHODS
    ]
    worker = deploy("".join(sections), either_broker).start()
    records = people.records(200)
    adds = [
        {"op": "add", "model": name, "id": id, "record": record}
        for name in PAPER_METHODS
        for id, record in enumerate(records)
    ]
    assert worker.http("/v1/events", json.dumps(adds).encode())[0] < 300
    with worker.client() as client:
        for name in PAPER_METHODS:
            receipt = client.delete(name, "7")
            guarantee = receipt.guarantee
            assert (receipt.removed, guarantee.method, guarantee.scope) == (1, name, "one")
            guesses = client.latest(name).predict(records)
            assert sum(g == r["rich"] for g, r in zip(guesses, records, strict=True)) > 160
