"""Twenty models on one Kafka worker and on two, and the time to take a large model over.

Needs Java, Maven and the data sets under $UNLEARND_DATA.
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

from tables import header, row

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import adult
from support.broker import Broker
from support.load import adult_events, arrays, seconds_to_receipt
from support.processes import eventually
from support.service import Deployment, Worker
from unlearnd.client import connect

MODELS = [f"model-{number}" for number in range(20)]
LARGE = 100_000


def share(workers):
    """Wait until each of the workers holds some of the models."""
    eventually(lambda: all(w.http("/readyz")[0] == 200 and w.held_models() for w in workers))
    eventually(lambda: sum(len(worker.held_models()) for worker in workers) == len(MODELS))


def throughput(home, broker, rows, workers):
    events = {model: adult_events(rows[:8000], model) for model in MODELS}
    turns = zip(*(arrays(own, 100) for own in events.values()), strict=True)
    messages = [pair for turn in turns for pair in zip(MODELS, turn, strict=True)]
    with Deployment(home, "".join(map(adult.section, MODELS)), broker, partitions=8) as deployment:
        share([deployment.start() for _ in range(workers)])
        seconds = asyncio.run(seconds_to_receipt(deployment, messages, receipts=len(MODELS)))
    return sum(map(len, events.values())) / seconds


def takeovers(home, broker, rows):
    """Seconds from the owner's end until its successor has signed a deletion's receipt."""
    with Deployment(home, adult.section(), broker, partitions=1) as deployment:
        deployment.start()
        with connect(deployment.kafka_url) as client:
            client.add_many("income", enumerate((rows * 4)[:LARGE]))
            for id, (name, end) in enumerate(
                {"SIGTERM": Worker.stop, "kill -9": Worker.kill}.items()
            ):
                deployment.start()
                alive = [worker for worker in deployment.workers if worker.alive]
                time.sleep(3)  # for the group to settle
                client.publish("income")
                [owner] = [worker for worker in alive if worker.held_models()]
                started = time.perf_counter()
                end(owner)
                assert client.delete("income", id).removed == 1
                yield name, time.perf_counter() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Broker(folder, top_speed=True) as broker:
        home, rows = Path(folder), adult.records()
        rates = {count: throughput(home / str(count), broker, rows, count) for count in (1, 2)}
        header("Workers for 20 models", "Events a second", "Against one")
        for count, rate in rates.items():
            row(count, f"{rate:,.0f}", f"{rate / rates[1]:.2f}×")
        header(f"Takeover of {LARGE:,} records after", "Until the next receipt")
        for name, seconds in takeovers(home / "takeover", broker, rows):
            row(name, f"{seconds:.1f} s")
