"""Connections to a cluster, with its security settings, and errors that name the fix."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError
from aiokafka.partitioner import murmur2

from unlearnd.client.errors import Unreachable
from unlearnd.client.kafka.compat import abandon, patch_aiokafka
from unlearnd.client.kafka.security import security_settings
from unlearnd.schemas.config import KafkaConfig
from unlearnd.schemas.topics import Topics

TIMEOUT = 30.0  # for one exchange with the broker, retries included
patch_aiokafka()


@lru_cache(maxsize=4096)
def partition_of(model: str, partitions: int) -> int:
    """Where the Java client and aiokafka put a message keyed by the model's name."""
    return int(murmur2(model.encode()) & 0x7FFFFFFF) % partitions


class Cluster:
    def __init__(self, config: KafkaConfig) -> None:
        self.config = config
        self.topics = Topics.under(config.prefix)
        self._settings = {
            "bootstrap_servers": config.brokers,
            "client_id": "unlearnd",
            "request_timeout_ms": int(TIMEOUT * 1000),
            **security_settings(config),
        }

    @asynccontextmanager
    async def admin(self) -> AsyncIterator[Any]:
        admin = AIOKafkaAdminClient(**self._settings)
        try:
            await self._start(admin)
            yield admin
        finally:
            await admin.close()

    @asynccontextmanager
    async def producer(self, **options: Any) -> AsyncIterator[Any]:
        producer = AIOKafkaProducer(
            **self._settings, enable_idempotence=True, max_batch_size=900_000, **options
        )
        try:
            await self._start(producer)
            yield producer
        finally:
            await abandon(producer)

    @asynccontextmanager
    async def consumer(self, *partitions: TopicPartition, **options: Any) -> AsyncIterator[Any]:
        defaults = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
        consumer = AIOKafkaConsumer(
            **self._settings, enable_auto_commit=False, **defaults | options
        )
        try:
            await self._start(consumer)
            if partitions:
                consumer.assign(partitions)
            yield consumer
        finally:
            # A task of its own, since `stop` leaks the cancellations of aiokafka's inner tasks.
            stopping = asyncio.gather(consumer.stop(), return_exceptions=True)
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping, 5)

    async def _start(self, client: Any) -> None:
        try:
            async with asyncio.timeout(TIMEOUT):
                await client.start()
        except (KafkaError, OSError, ValueError) as error:
            cause = "" if isinstance(error, TimeoutError) else f" ({type(error).__name__})"
            raise Unreachable(
                f"cannot connect to Kafka at {self.config.brokers}{cause}; check the address, "
                "that the broker is up, and the security settings and ACLs"
            ) from None


async def read_until(consumer: Any, ends: Mapping[TopicPartition, int]) -> AsyncIterator[list[Any]]:
    """Batches of records, up to at least the given offsets.

    It goes by the consumer's position, since the last offset is often a marker, not a record.
    """
    while True:
        async with asyncio.timeout(TIMEOUT):
            records: list[Any] = []
            while not records:
                if all([await consumer.position(tp) >= end for tp, end in ends.items()]):
                    return
                fetched = await consumer.getmany(timeout_ms=5)
                records = [record for batch in fetched.values() for record in batch]
        yield records
