"""Plain Kafka access for tests, with none of the product's client."""

import asyncio
import json
from contextlib import suppress
from operator import itemgetter

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import KafkaError

from support.processes import eventually
from unlearnd.client.config_file import load_config
from unlearnd.workers.kafka.settings import wanted_settings


def read_topic(deployment, role):
    """Every committed record that the topic holds now."""

    async def read():
        topic = f"{deployment.prefix}.{role}"
        partitions = [TopicPartition(topic, p) for p in range(deployment.partitions)]
        records = []
        async with AIOKafkaConsumer(
            bootstrap_servers=deployment.broker.address,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
        ) as consumer:
            consumer.assign(partitions)
            for tp, end in (await consumer.end_offsets(partitions)).items():
                while await consumer.position(tp) < end:
                    for batch in (await consumer.getmany(timeout_ms=50)).values():
                        records += batch
        return records

    return asyncio.run(read())


def produce(deployment, event, **options):
    """Send one message to the events topic."""

    async def send():
        value = event if isinstance(event, bytes | None) else json.dumps(event).encode()
        settings = {"compression_type": options.pop("compression_type", None)}
        async with AIOKafkaProducer(
            bootstrap_servers=deployment.broker.address, max_request_size=2**23, **settings
        ) as producer:
            await producer.send_and_wait(f"{deployment.prefix}.events", value, **options)

    asyncio.run(send())


def administer(broker, action):
    async def call():
        admin = AIOKafkaAdminClient(bootstrap_servers=broker.address, request_timeout_ms=10_000)
        try:
            await admin.start()
            return await action(admin)
        finally:
            await admin.close()

    return asyncio.run(call())


def layout(broker):
    """Every topic's partitions. Asking for them all creates none."""
    described = administer(broker, lambda admin: admin.describe_topics())
    return {t["topic"]: sorted(t["partitions"], key=itemgetter("partition")) for t in described}


def await_in_sync(brokers):
    """Wait until each of the brokers says that all are there, and all replicas are in sync."""

    def in_sync(broker):
        with suppress(KafkaError, TimeoutError):
            there = administer(broker, lambda admin: admin.describe_cluster())["brokers"]
            partitions = [p for found in layout(broker).values() for p in found]
            caught_up = all(len(p["isr"]) == len(p["replicas"]) for p in partitions)
            return caught_up and len(there) == len(brokers.nodes)

    eventually(lambda: all(map(in_sync, brokers)), timeout=180, interval=0.5)


def reconfigure(deployment, role, changes):
    replication = len(layout(deployment.broker)[f"{deployment.prefix}.{role}"][0]["replicas"])
    settings = wanted_settings(load_config(deployment.config), replication)[role] | changes
    topic = ConfigResource(ConfigResourceType.TOPIC, f"{deployment.prefix}.{role}", settings)
    administer(deployment.broker, lambda admin: admin.alter_configs([topic]))
