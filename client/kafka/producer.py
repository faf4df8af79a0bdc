"""Sends events to the events topic: keyed by model, in order, many to a message."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AsyncExitStack
from typing import Any, NamedTuple

import msgspec
from aiokafka.errors import KafkaError

from unlearnd.client.errors import Unreachable
from unlearnd.client.kafka.cluster import TIMEOUT, Cluster, partition_of
from unlearnd.schemas.events import (
    BadEvent,
    Forget,
    check_size,
    decode_event,
    model_of,
    new_request,
    pack,
    reject,
)
from unlearnd.schemas.status import Ack
from unlearnd.schemas.times import stamp
from unlearnd.schemas.topics import FORWARDED_HEADER


class _Message(NamedTuple):
    model: str | None
    partition: int
    value: bytes
    headers: list[tuple[str, bytes]]


class EventProducer:
    """It connects when it is first used, and again after any failure.

    A message that Kafka never took leaves a hole in its producer's numbering, and the broker then
    refuses all that follow.
    """

    def __init__(self, cluster: Cluster, partitions: int) -> None:
        self._cluster = cluster
        self._partitions = partitions
        self._connecting = asyncio.Lock()
        self._connection = AsyncExitStack()
        self._producer: Any = None

    async def send(self, events: Sequence[bytes]) -> Ack:
        now = time.time()
        fitting, rejected = [], []
        for index, event in enumerate(events):
            try:
                check_size(event)
                fitting.append(event)
            except BadEvent as error:  # the broker would not take it
                rejected.append(reject(event, error, (-1, -1, index), now))
        placed = await self._deliver(self._messages(fitting))
        return Ack(
            events=len(events),
            received_at=stamp(min((place.timestamp / 1000 for _, place in placed), default=now)),
            positions={model: place.offset + 1 for model, place in placed if model},
            rejected=rejected,
        )

    async def aclose(self) -> None:
        self._producer = None
        await self._connection.pop_all().aclose()

    async def _deliver(self, messages: Iterable[_Message]) -> list[tuple[str | None, Any]]:
        """Where each message landed, with its model."""
        topic, producer = self._cluster.topics.events, None
        try:
            async with asyncio.timeout(TIMEOUT):
                producer = await self._connect()
                sent = []
                for model, partition, value, headers in messages:
                    key = model.encode() if model else None
                    delivery = await producer.send(topic, value, key, partition, headers=headers)
                    sent.append((model, delivery))
                return [(model, await delivery) for model, delivery in sent]
        except (KafkaError, TimeoutError) as error:
            if producer and producer is self._producer:
                await self.aclose()
            raise Unreachable(
                f"Kafka did not acknowledge the events ({type(error).__name__}); send them again"
            ) from None

    async def _connect(self) -> Any:
        async with self._connecting:
            if self._producer is None:
                starting = self._cluster.producer()
                self._producer = await self._connection.enter_async_context(starting)
            return self._producer

    def _messages(self, events: Sequence[bytes]) -> Iterator[_Message]:
        run: dict[str, list[bytes]] = defaultdict(list)
        for event in events:
            if model := model_of(event):
                run[model].append(event)
            else:
                yield from self._keyed(run)
                run.clear()
                yield from self._unkeyed(event)
        yield from self._keyed(run)

    def _keyed(self, run: dict[str, list[bytes]]) -> Iterator[_Message]:
        for model, events in run.items():
            partition = partition_of(model, self._partitions)
            yield from (_Message(model, partition, message, []) for message in pack(events))

    def _unkeyed(self, data: bytes) -> list[_Message]:
        """A `forget` for every model goes to every partition, to keep its place in each."""
        try:
            event = decode_event(data)
        except BadEvent:
            event = None
        if not isinstance(event, Forget) or event.model is not None:  # a worker will reject it
            return [_Message(None, 0, data, [])]
        event.request = new_request() if event.request is None else event.request
        message, headers = msgspec.json.encode(event), [(FORWARDED_HEADER, b"")]
        return [_Message(None, p, message, headers) for p in range(self._partitions)]
