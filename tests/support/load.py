"""A fixed load of events for the benchmarks, and how long workers take to finish it."""

import asyncio
import json
import random
import time

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer


def adult_events(rows, model, copies=1):
    """Adds, with 15% as many deletes among them. The last is a delete named "last"."""
    generator, held, events = random.Random(0), [], []
    for id, row in enumerate(rows * copies):
        events.append({"op": "add", "model": model, "id": id, "subject": f"s{id}", "record": row})
        held.append(id)
        if len(held) > 1 and generator.random() < 0.15:
            gone = held.pop(generator.randrange(len(held)))
            events.append({"op": "delete", "model": model, "id": gone})
    return [*events, {"op": "delete", "model": model, "id": held[0], "request": "last"}]


def arrays(events, size):
    if size == 1:
        return [json.dumps(event).encode() for event in events]
    return [json.dumps(events[i : i + size]).encode() for i in range(0, len(events), size)]


async def seconds_to_receipt(deployment, messages, receipts):
    """From when all the (model, message) pairs appear, until so many "last" receipts are out.

    They are sent in one transaction, so that producing them is not part of the time.
    """
    servers, prefix = {"bootstrap_servers": deployment.broker.address}, deployment.prefix
    async with (
        AIOKafkaProducer(**servers, transactional_id=f"load-{prefix}", linger_ms=5) as producer,
        AIOKafkaConsumer(
            f"{prefix}.receipts",
            **servers,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
        ) as consumer,
    ):
        async with producer.transaction():
            topic = f"{prefix}.events"
            await asyncio.gather(
                *[await producer.send(topic, m, key.encode()) for key, m in messages]
            )
            started = time.perf_counter()
        while receipts:
            for records in (await consumer.getmany(timeout_ms=100)).values():
                receipts -= sum(b'"request":"last"' in record.value for record in records)
        return time.perf_counter() - started
