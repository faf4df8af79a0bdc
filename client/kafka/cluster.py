"""Connections to a cluster, with its security settings, and errors that name the fix."""

import asyncio
import time
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import lru_cache
from typing import Any, Self, TypeVar
from urllib.parse import parse_qsl

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource
from aiokafka.errors import KafkaConnectionError, KafkaError
from aiokafka.partitioner import murmur2

from unlearnd.client.config_file import parse_kafka_options
from unlearnd.client.errors import Unreachable
from unlearnd.client.kafka.compat import CLIENT_ID, abandon, network_of, patch_aiokafka
from unlearnd.client.kafka.connection import forget_silence
from unlearnd.client.kafka.security import security_settings
from unlearnd.schemas.config import KafkaConfig
from unlearnd.schemas.errors import UnlearndError
from unlearnd.schemas.times import seconds
from unlearnd.schemas.topics import Topics

T = TypeVar("T")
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
        self._security = security_settings(config)
        self._named = [address.strip() for address in (config.brokers or "").split(",")]
        self._learned: dict[int, str] = {}  # for when the brokers that were named are away

    @classmethod
    def at(cls, url: str) -> Self:
        """The URL is kafka://HOST:PORT[,HOST:PORT…][?KEY=VALUE&…], with the keys of `[kafka]`."""
        brokers, _, query = url.removeprefix("kafka://").partition("?")
        return cls(parse_kafka_options({"brokers": brokers.rstrip("/"), **dict(parse_qsl(query))}))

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
        consumer = AIOKafkaConsumer(enable_auto_commit=False, **self._settings | defaults | options)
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

    @property
    def group_timing(self) -> dict[str, int]:
        """The options of a `consumer` that joins a group."""
        session = int(seconds(self.config.session_timeout) * 1000)
        return {"session_timeout_ms": session, "heartbeat_interval_ms": min(session // 4, 1000)}

    def learn(self, brokers: Iterable[Sequence[Any]]) -> None:
        """Remember where brokers are, from the (node, host, port, …) of Kafka's metadata."""
        for node, host, port, *_ in brokers:
            self._learned[node] = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    @property
    def _addresses(self) -> list[str]:
        return list({*self._named, *self._learned.values()})

    @property
    def _settings(self) -> dict[str, Any]:
        return {
            "bootstrap_servers": self._addresses,
            "client_id": CLIENT_ID,
            "request_timeout_ms": int(TIMEOUT * 1000),
            **self._security,
        }

    async def _start(self, client: Any) -> None:
        try:
            async with asyncio.timeout(TIMEOUT):
                while True:
                    try:
                        await client.start()
                        break
                    except KafkaConnectionError:
                        if not forget_silence(self._addresses):  # a refusal, not a slow broker
                            raise
        except (KafkaError, OSError, ValueError) as error:
            cause = "" if isinstance(error, TimeoutError) else f" ({type(error).__name__})"
            raise Unreachable(
                f"cannot connect to Kafka at {self.config.brokers}{cause}; check the address, "
                "that the broker is up, and the security settings and ACLs"
            ) from None
        self.learn(network_of(client).cluster.brokers())


class Seen:
    """A broker that wakes and takes itself for the leader can send a consumer back to the start."""

    def __init__(self) -> None:
        self._offsets: dict[tuple[str, int], int] = {}

    def is_new(self, record: Any) -> bool:
        if record.offset <= self._offsets.get((record.topic, record.partition), -1):
            return False
        self._offsets[record.topic, record.partition] = record.offset
        return True


@contextmanager
def reaching_kafka() -> Iterator[None]:
    try:
        yield
    except UnlearndError:
        raise
    except (KafkaError, TimeoutError) as error:
        raise Unreachable(f"Kafka gave no answer ({type(error).__name__})") from None


async def persist(ask: Callable[[], Awaitable[T]]) -> T:
    """Repeat a question while its errors are of a kind that passes, like a broker's silence."""
    async with asyncio.timeout(TIMEOUT):
        while True:
            try:
                return await ask()
            except KafkaError as error:
                if not error.retriable:
                    raise
            await asyncio.sleep(0.1)


async def settings_of(admin: Any, kind: Any, name: str) -> tuple[int, dict[str, str | None]]:
    """A topic's or a broker's, after the code of any error."""
    [response] = await admin.describe_configs([ConfigResource(kind, name)])
    [(error, _, _, _, entries)] = response.resources
    return error, {entry[0]: entry[1] for entry in entries}


async def read_until(consumer: Any, ends: Mapping[TopicPartition, int]) -> AsyncIterator[list[Any]]:
    """Batches of records, up to at least the given offsets.

    It goes by the consumer's position, since the last offset is often a marker, not a record.
    """
    reached, deadline = None, 0.0
    while True:
        async with asyncio.timeout(TIMEOUT):
            positions = {tp: await consumer.position(tp) for tp in ends}
        if all(positions[tp] >= end for tp, end in ends.items()):
            return
        if positions != reached:  # a long run of markers is progress too
            reached, deadline = positions, time.monotonic() + TIMEOUT
        elif time.monotonic() > deadline:
            raise TimeoutError
        if fetched := await consumer.getmany(timeout_ms=5):
            yield [record for batch in fetched.values() for record in batch]
