"""The service's throughput and latency on Adult events, beside the released commit, and beside
Kafka and Faust with no work to do.

Needs Java, Maven, the git history and the data sets under $UNLEARND_DATA. Exits with 1 if a target
is missed.
"""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import NewTopic
from tables import header, row

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from released.checkout import RELEASE, check_out

from support import adult
from support.broker import Broker
from support.load import adult_events, arrays, seconds_to_receipt
from support.processes import eventually
from support.service import UNLEARND, Deployment
from support.topics import administer

LATENCY_SAMPLES = 300
ROUNDS = 15  # single runs can differ by a third
LEAST_GAIN = 2.5  # over the released commit
BROKER = {"auto.create.topics.enable": "false"}  # or the released commit would not start


def through_kafka(broker, per_message, home, events, env):
    with Deployment(home, adult.section(), broker) as deployment:
        deployment.start(env=env)
        messages = [("income", message) for message in arrays(events, per_message)]
        return len(events) / asyncio.run(seconds_to_receipt(deployment, messages, receipts=1))


def embedded(home, events, env):
    with Deployment(home, adult.section()) as deployment:
        worker, bodies = deployment.start(env=env), arrays(events, 2000)
        started = time.perf_counter()
        for body in bodies:
            assert json.loads(worker.http("/v1/events", body)[1])["rejected"] == []
        eventually(lambda: json.loads(worker.http("/v1/receipts/last")[1]), interval=0.01)
        return len(events) / (time.perf_counter() - started)


def beside_the_release(home, rate, events, released):
    """The median rates of this commit and of the released one, which take turns.

    One more round comes first and is not counted, since each then compiles its kernels.
    """
    rounds = [
        [rate(tempfile.mkdtemp(dir=home), events, env) for env in (None, released)]
        for _ in range(1 + ROUNDS)
    ]
    return [statistics.median(rates) for rates in zip(*rounds[1:], strict=True)]


async def fill(broker, topic, messages):
    async with AIOKafkaProducer(bootstrap_servers=broker.address, linger_ms=5) as producer:
        await asyncio.gather(*[await producer.send(topic, message) for message in messages])


async def bare_consumer(broker, topic, count):
    options = {"bootstrap_servers": broker.address, "auto_offset_reset": "earliest"}
    async with AIOKafkaConsumer(topic, **options) as consumer:
        await consumer.getone()
        started, seen = time.perf_counter(), 1
        while seen < count:
            seen += sum(map(len, (await consumer.getmany(timeout_ms=100)).values()))
        return count / (time.perf_counter() - started)


def empty_faust_agent(home, broker, topic, count):
    script = Path(__file__).with_name("empty_agent.py")
    command = [sys.executable, script, broker.address, topic, str(count)]
    output = subprocess.run(command, cwd=home, capture_output=True, check=True).stdout
    return float(output.split()[-1])  # after Faust's spinner


async def round_trips(broker, send_to, read_from, messages):
    """Seconds from sending each message until the next one arrives on another topic."""
    servers = {"bootstrap_servers": broker.address}
    async with (
        AIOKafkaProducer(**servers, acks="all") as producer,
        AIOKafkaConsumer(read_from, **servers, isolation_level="read_committed") as consumer,
    ):
        await consumer.getmany(timeout_ms=500)
        times = []
        for message in messages:
            started = time.perf_counter()
            await producer.send_and_wait(send_to, message, key=b"income")
            await consumer.getone()
            times.append(time.perf_counter() - started)
            await asyncio.sleep(0.02)
        return times


def deletion_latency(home, broker, rows):
    with Deployment(home, adult.section(settings='publish_every = "0s"'), broker) as deployment:
        with deployment.start().client() as client:
            client.add_many("income", enumerate(rows))
        deletes = [{"op": "delete", "model": "income", "id": i} for i in range(LATENCY_SAMPLES)]
        topics = (f"{deployment.prefix}.events", f"{deployment.prefix}.receipts")
        return asyncio.run(round_trips(broker, *topics, arrays(deletes, 1)))


def start_up(command):
    def once():
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(9))


def main(home, broker):
    rows = adult.records()
    # Without the `publish`, the last receipt would wait for up to a second of `publish_every`.
    events = [*adult_events(rows, "income", copies=3), {"op": "publish", "model": "income"}]
    singles = arrays(events, 1)
    administer(broker, lambda admin: admin.create_topics([NewTopic("peer", 1, 1)]))
    asyncio.run(fill(broker, "peer", singles))
    faust = empty_faust_agent(home, broker, "peer", len(singles))
    consumer = asyncio.run(bare_consumer(broker, "peer", len(singles)))
    released = check_out(RELEASE, home / "released")
    ways = {
        "One Kafka worker, 100 events a message": partial(through_kafka, broker, 100),
        "One Kafka worker, one event a message": partial(through_kafka, broker, 1),
        "Embedded, 2,000 events a request": embedded,
    }
    header(
        f"{len(events):,} Adult events",
        "Events a second",
        f"At `{RELEASE}`",
        "Against that",
        "Against the empty agent",
    )
    gains = []
    for name, rate in ways.items():
        now, then = beside_the_release(home, rate, events, released)
        gains.append(now / then)
        row(name, f"{now:,.0f}", f"{then:,.0f}", f"{now / then:.2f}×", f"{now / faust:.2f}×")
    peers = {
        "an empty Faust agent on Faust's consumer": faust,
        "a bare aiokafka consumer": consumer,
    }
    for name, rate in peers.items():
        row(f"Peer: {name}", f"{rate:,.0f}", "", "", f"{rate / faust:.2f}×")

    latencies = {
        "Delete to receipt through Kafka": deletion_latency(home / "d", broker, rows),
        "Peer: one message there and back": asyncio.run(
            round_trips(broker, "peer", "peer", singles[:LATENCY_SAMPLES])
        ),
    }
    header("Latency", "Median", "99th percentile")
    for name, times in latencies.items():
        cuts = statistics.quantiles(times, n=100)
        row(name, f"{cuts[49] * 1e3:.1f} ms", f"{cuts[98] * 1e3:.1f} ms")
    ours, bare = start_up([*UNLEARND, "--help"]), start_up([sys.executable, "-c", ""])
    print(f"\n`unlearnd --help` takes {ours:.2f} s, and Python alone {bare:.2f} s.")
    sys.exit(min(gains) < LEAST_GAIN)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(folder, settings=BROKER, top_speed=True) as running,
    ):
        main(Path(folder), running)
