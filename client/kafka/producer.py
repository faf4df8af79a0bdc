"""Sends events to the events topic: keyed by model, in order, many to a message."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from aiokafka.errors import KafkaError

from unlearnd.client.errors import Unreachable
from unlearnd.client.kafka.cluster import TIMEOUT, partition_of
from unlearnd.schemas.events import BadEvent, check_size, model_of, pack, reject
from unlearnd.schemas.status import Ack
from unlearnd.schemas.times import stamp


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
                    else:  # a `forget` for every model, or unreadable: it travels alone
                        sent += await self._send_run(run)
                        sent += [(None, await self._send(None, event))]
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

    async def _send(self, model: str | None, message: bytes) -> Any:
        partition = partition_of(model, self._partitions) if model else 0
        key = model.encode() if model else None
        return await self._producer.send(self._topic, message, key=key, partition=partition)
