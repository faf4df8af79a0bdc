"""Plain Kafka access for tests, with none of the product's client."""

import asyncio
import json

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient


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
        admin = AIOKafkaAdminClient(bootstrap_servers=broker.address)
        await admin.start()
        await action(admin)
        await admin.close()

    asyncio.run(call())
