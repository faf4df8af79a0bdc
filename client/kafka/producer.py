"""Sends events to the events topic: keyed by model, in order, many to a message."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
from aiokafka.errors import KafkaError

from unlearnd.client.errors import Unreachable
from unlearnd.client.kafka.cluster import TIMEOUT, partition_of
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


class EventProducer:
    def __init__(self, producer: Any, topic: str, partitions: int) -> None:
        self._producer = producer
        self._topic = topic
        self._partitions = partitions

    async def send(self, events: Sequence[bytes]) -> Ack:
        now = time.time()
        rejected, sent = [], []
        run: dict[str, list[bytes]] = defaultdict(list)
        try:
            async with asyncio.timeout(TIMEOUT):
                for index, event in enumerate(events):
                    try:
                        check_size(event)
                    except BadEvent as error:  # the broker would not take it
                        rejected.append(reject(event, error, (-1, -1, index), now))
                        continue
                    if model := model_of(event):
                        run[model].append(event)
                    else:
                        sent += await self._send_run(run)
                        sent += [(None, delivery) for delivery in await self._send_unkeyed(event)]
                sent += await self._send_run(run)
                placed = [(model, await delivery) for model, delivery in sent]
        except (KafkaError, TimeoutError) as error:
            raise Unreachable(
                f"Kafka did not acknowledge the events ({type(error).__name__}); send them again"
            ) from None
        return Ack(
            events=len(events),
            received_at=stamp(min((place.timestamp / 1000 for _, place in placed), default=now)),
            positions={model: place.offset + 1 for model, place in placed if model},
            rejected=rejected,
        )

    async def _send_run(self, run: dict[str, list[bytes]]) -> list[tuple[str | None, Any]]:
        messages = [(model, message) for model, events in run.items() for message in pack(events)]
        run.clear()
        return [(model, await self._send(model, message)) for model, message in messages]

    async def _send(self, model: str, message: bytes) -> Any:
        partition = partition_of(model, self._partitions)
        return await self._producer.send(self._topic, message, model.encode(), partition)

    async def _send_unkeyed(self, data: bytes) -> list[Any]:
        """A `forget` for every model goes to every partition, to keep its place in each."""
        try:
            event = decode_event(data)
        except BadEvent:
            event = None
        if not isinstance(event, Forget) or event.model is not None:  # a worker will reject it
            return [await self._producer.send(self._topic, data, partition=0)]
        event.request = new_request() if event.request is None else event.request
        message, headers = msgspec.json.encode(event), [(FORWARDED_HEADER, b"")]
        return [
            await self._producer.send(self._topic, message, partition=partition, headers=headers)
            for partition in range(self._partitions)
        ]
