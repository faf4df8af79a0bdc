"""Topics that a broker made by itself, that have grown, or that refuse a purge."""

import asyncio
import json
import re
import subprocess

import pytest
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions
from aiokafka.errors import KafkaConnectionError

from support.disks import found_in
from support.events import add, delete, forget
from support.processes import eventually
from support.service import run, serving_here, small_models
from support.topics import administer, layout, produce, read_topic
from unlearnd.client import AsyncClient, connect
from unlearnd.schemas.errors import UnlearndError
from unlearnd.schemas.topics import FORWARDED_HEADER

ROLES = ("events", "journal", "models", "receipts", "rejected")


def test_a_client_with_a_mistyped_prefix_creates_no_topic(broker):
    with pytest.raises(UnlearndError, match=r"cannot see the topic mistyped\.events"):
        connect(f"kafka://{broker.address}?prefix=mistyped")
    administer(broker, lambda admin: admin.describe_topics(["control"]))  # as any other client
    eventually(lambda: "control" in layout(broker))
    assert not [topic for topic in layout(broker) if topic.startswith("mistyped")]


def test_topics_that_the_broker_made_are_mended_by_the_commands_in_the_error(deploy, broker):
    deployment = deploy(small_models("d"), broker)
    produce(deployment, add(1, model="d"), key=b"d")
    names = [f"{deployment.prefix}.{role}" for role in ROLES]
    administer(broker, lambda admin: admin.describe_topics(names[:2]))
    eventually(lambda: layout(broker).keys() >= set(names[:2]))

    message = run(*deployment.arguments(), "--port", 0).stderr
    assert "has 1 partition, and kafka.partitions is 2" in message
    commands = re.findall(r"^  kafka-.*", message, re.M)
    assert len(commands) == 4
    for command in commands:
        command = command.replace("kafka-topics.sh", broker.tool("TopicCommand"))
        command = command.replace("kafka-configs.sh", broker.tool("kafka.admin.ConfigCommand"))
        subprocess.run(command, shell=True, check=True, capture_output=True)
    with (worker := deployment.start()).client() as client:
        eventually(lambda: worker.metric("unlearnd_records", model="d"))
        assert client.delete("d", 1).removed == 1
    assert worker.stop() == 0

    deployment.partitions = 3  # growing them now would strand the models
    deployment.configure(small_models("d"))
    assert "set partitions = 2 under [kafka]" in run(*deployment.arguments(), "--port", 0).stderr


def test_partitions_that_are_added_to_the_events_topic_are_read_and_erased(deploy, quick_broker):
    deployment = deploy(small_models("a", "d"), quick_broker, 'erase_within = "20s"')
    worker = deployment.start()
    with worker.client() as client:
        for model in "ad":
            client.add_many(model, [(i, add(i)["record"], f"s{i}") for i in range(5)])
    grown = {f"{deployment.prefix}.events": NewPartitions(5)}
    administer(quick_broker, lambda admin: admin.create_partitions(grown))
    eventually(lambda: len(layout(quick_broker)[f"{deployment.prefix}.events"]) == 5)

    marker = f"{deployment.prefix}-marker"
    for model in "ad":
        events = [add(marker, model=model), delete(marker, model, request="r")]
        produce(deployment, [*events, add(9, model=model, readmit=True)], partition=4)
    for partition in range(5):  # as our client sends it
        headers = [(FORWARDED_HEADER, b"")]
        produce(deployment, forget("s1", request="r"), partition=partition, headers=headers)
    with worker.client() as client:
        eventually(lambda: [m.erased_through for m in client.status().models] == [2, 2])
    assert not found_in([quick_broker.log_directory], [marker.encode()])
    rejections = [json.loads(record.value) for record in read_topic(deployment, "rejected")]
    assert [(r["code"], r["partition"]) for r in rejections] == [("wrong_partition", 4)] * 2

    worker.kill()
    produce(deployment, delete(2, "a"), partition=2)
    with deployment.start().client() as http, connect(deployment.kafka_url) as client:
        eventually(lambda: [m.receipts for m in http.status().models] == [3, 2])
        assert [client.publish(model).records for model in "ad"] == [3, 4]


async def test_a_failed_purge_is_tried_again_and_costs_no_restore(
    deploy, quick_broker, monkeypatch
):
    deployment = deploy(small_models("m"), quick_broker, 'erase_within = "20s"', partitions=1)
    purge, calls = AIOKafkaAdminClient.delete_records, []

    async def every_other_fails(admin, records):
        calls.append(records)
        if len(calls) % 2:  # as when the broker ends a connection whose login has expired
            raise KafkaConnectionError
        return await purge(admin, records)

    monkeypatch.setattr(AIOKafkaAdminClient, "delete_records", every_other_fails)
    async with serving_here(deployment) as (service, url), AsyncClient(url) as client:
        host = service.agents.shards[0]
        await client.delete("m", 1)
        while not (await client.status()).models[0].erased_through:
            assert service.agents.shards.get(0) is host
            await asyncio.sleep(0.1)
    assert len(calls) > 2
