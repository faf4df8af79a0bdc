"""What is particular to Kafka: other people's producers, fencing, and sharing the models."""

import asyncio
import json
import signal
import subprocess
import time

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import RecordsToDelete

from support.events import add, delete, forget
from support.needs import program
from support.processes import eventually
from support.service import Deployment, run, small_models
from support.topics import administer, produce, read_topic, reconfigure
from unlearnd.client import connect
from unlearnd.client.kafka.cluster import partition_of

MODELS = ("a", "d", "m", "txn", "bad", "stray", "kcat")


@pytest.fixture(scope="module")
def shared(broker, tmp_path_factory):
    home = tmp_path_factory.mktemp("kafka-worker")
    with Deployment(home, small_models(*MODELS), broker, partitions=3) as deployment:
        deployment.start()
        yield deployment


def records(deployment, model):
    with connect(deployment.kafka_url) as client:
        return getattr(client.publish(model), "records", 0)


def rejections(deployment, model):
    found = (json.loads(record.value) for record in read_topic(deployment, "rejected"))
    return [rejection for rejection in found if rejection["model"] == model]


def test_an_aborted_event_is_never_applied(shared):
    async def send():
        async with AIOKafkaProducer(
            bootstrap_servers=shared.broker.address, transactional_id=f"user-{shared.prefix}"
        ) as producer:
            for event, commits in [
                (add(1), True),
                (add(2), False),
                (delete(1), False),
                (add(3), True),
            ]:
                await producer.begin_transaction()
                value = json.dumps(event | {"model": "txn"}).encode()
                await producer.send_and_wait(f"{shared.prefix}.events", value, key=b"txn")
                await (producer.commit_transaction if commits else producer.abort_transaction)()

    asyncio.run(send())
    with connect(shared.kafka_url) as client:
        assert [r.removed for r in client.delete_many("txn", [1, 2, 3])] == [1, 0, 1]


def test_bad_messages_are_rejected_and_the_stream_goes_on(shared):
    huge = add(9, model="bad", record={"note": "x" * 2_000_000, "y": "no"})
    not_a_number = add(8, model="bad", record={"x": float("nan"), "y": "no"})
    produce(shared, b"{broken", key=b"bad")
    produce(shared, None, key=b"bad")
    for id, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        produce(
            shared, [huge, add(id, model="bad"), not_a_number], key=b"bad", compression_type=codec
        )
    assert records(shared, "bad") == 4
    found = [(r["code"], r["index"]) for r in rejections(shared, "bad")]
    assert found == [("too_large", 0), ("bad_value", 2)] * 4
    assert [r["code"] for r in rejections(shared, None)] == ["bad_json"] * 2


def test_a_stray_event_is_forwarded_but_cannot_bring_back_the_deleted(shared):
    wrong = (partition_of("stray", 3) + 1) % 3
    with connect(shared.kafka_url) as client:
        client.delete("stray", 1)
    late = [add(1, model="stray"), add(1, model="stray", readmit=True), add(2, model="stray")]
    produce(shared, late, partition=wrong)
    eventually(lambda: len(rejections(shared, "stray")) == 2)
    found = {r["code"]: r["reason"] for r in rejections(shared, "stray")}
    assert found.keys() == {"suppressed", "wrong_partition"}
    assert "murmur2" in found["wrong_partition"]
    assert records(shared, "stray") == 1


def test_a_forget_for_every_model_keeps_its_place_among_a_requests_events(shared):
    model = next(name for name in ("a", "d", "m") if partition_of(name, 3))
    events = [add(1, "p", model), forget("p", request="all"), add(2, "p", model, readmit=True)]
    assert shared.workers[0].http("/v1/events", json.dumps(events).encode())[0] == 200
    with shared.workers[0].client() as client:
        eventually(lambda: len(client.receipts(request="all")) == len(MODELS))
    assert records(shared, model) == 1


def test_kcat_reaches_the_model_with_its_own_partitioner_or_no_key(shared):
    kcat = [program("kcat"), "-P", "-b", shared.broker.address, "-t", f"{shared.prefix}.events"]
    for ids, options in [
        (range(10), ["-k", "kcat"]),
        (range(10, 40), ["-X", "sticky.partitioning.linger.ms=0"]),
    ]:
        lines = "".join(json.dumps(add(id, model="kcat")) + "\n" for id in ids)
        subprocess.run([*kcat, *options], input=lines, text=True, check=True)
    eventually(lambda: records(shared, "kcat") == 40)
    keyed = {
        r.partition
        for r in read_topic(shared, "events")
        if r.key == b"kcat" and b"record" in r.value
    }
    assert partition_of("kcat", 3) not in keyed  # or this would not have tested forwarding


def test_models_move_to_a_second_worker_and_back(deploy, broker):
    deployment = deploy(small_models("a", "d"), broker)
    first = deployment.start()
    with connect(deployment.kafka_url) as client:
        for model in "ad":
            client.add_many(model, [(i, add(i)["record"], f"s{i}") for i in range(10)])
        second = deployment.start()
        eventually(lambda: len(first.held_models()) == len(second.held_models()) == 1)
        assert first.held_models() != second.held_models()

        receipts = client.forget("s1", request="everywhere")
        assert {(r.model, r.removed) for r in receipts} == {("a", 1), ("d", 1)}
        for worker in (first, second):
            with worker.client() as http:
                assert set(http.receipts(subject="s1")) == set(receipts)
                assert [http.latest(model).release.records for model in "ad"] == [9, 9]
                assert [r.code for r in http.add_many("d", [("new", add(1)["record"], "s1")])] == [
                    "suppressed"
                ]

        assert second.stop() == 0
        eventually(lambda: first.held_models() == {"a", "d"})
        assert [client.delete(model, 2).removed for model in "ad"] == [1, 1]


def test_a_worker_that_wakes_after_losing_its_partition_cannot_publish(deploy, broker):
    deployment = deploy(small_models("m").replace('"0s"', '"3s"'), broker, partitions=1)
    zombie = deployment.start()
    with connect(deployment.kafka_url) as client:
        client.add_many("m", [(i, add(i)["record"]) for i in range(10)])
        produce(deployment, add("secret"), key=b"m")
        eventually(lambda: zombie.metric("unlearnd_records", model="m") == 11)
        zombie.process.send_signal(signal.SIGSTOP)  # it owes a release that holds the record
        deployment.start()
        receipt = client.delete("m", "secret")
        zombie.process.send_signal(signal.SIGCONT)
        eventually(lambda: "interrupted" in (log := zombie.log.read_text()) or "handing" in log)
        client.publish("m")
    versions = [json.loads(record.value) for record in read_topic(deployment, "models")]
    assert [v["version"] for v in versions] == list(range(1, len(versions) + 1))
    assert {v["records"] for v in versions if v["version"] >= receipt.version} == {10}


def test_a_restore_works_after_compaction_has_removed_tombstones_and_markers(deploy, quick_broker):
    deployment = deploy(small_models("m"), quick_broker, top='erase_within = "20s"', partitions=1)
    worker = deployment.start()
    reconfigure(deployment, "journal", {"delete.retention.ms": "1"})
    with connect(deployment.kafka_url) as client:
        client.add_many("m", [(i, add(i)["record"]) for i in range(50)])
        client.delete_many("m", range(20))
        eventually(lambda: all(r.value for r in read_topic(deployment, "journal")), interval=1)
        worker.kill()
        reconfigure(deployment, "journal", {})
        deployment.start()
        assert client.publish("m").records == 30
        assert [r.code for r in client.add_many("m", [(1, add(1)["record"])])] == ["suppressed"]


def refusal(deployment):
    result = run(*deployment.arguments(), "--port", 0)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr


def test_topics_that_would_break_a_promise_are_refused_with_the_fix(deploy, broker):
    deployment = deploy(small_models("m"), broker, top='erase_within = "3s"')
    assert "log.retention.check.interval.ms" in refusal(deployment)
    deployment.configure(small_models("m"))
    assert deployment.start().stop() == 0

    reconfigure(deployment, "events", {"retention.ms": "60000"})
    reconfigure(deployment, "journal", {"max.compaction.lag.ms": str(2**63 - 1)})
    time.sleep(0.5)
    message = refusal(deployment)
    assert f"--topic {deployment.prefix}.events --add-config retention.ms=-1" in message
    assert f"{deployment.prefix}.journal --add-config max.compaction.lag.ms=8640000" in message


def test_a_worker_halts_if_events_vanished_before_it_read_them(deploy, broker):
    deployment = deploy(small_models("m"), broker, partitions=1)
    deployment.start().stop()
    produce(deployment, forget("someone"), key=b"m")
    everything = {TopicPartition(f"{deployment.prefix}.events", 0): RecordsToDelete(-1)}
    administer(deployment.broker, lambda admin: admin.delete_records(everything))
    assert "--skip-lost-events" in refusal(deployment)
    with deployment.start("--skip-lost-events").client() as client:
        assert client.delete("m", 1).sequence == 1
