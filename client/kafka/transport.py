"""The client's way to the service through Kafka alone."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import astuple
from typing import Any, Self

import msgspec
from aiokafka import TopicPartition

from unlearnd.client.kafka.cluster import (
    Cluster,
    Seen,
    partition_of,
    persist,
    reaching_kafka,
    read_until,
)
from unlearnd.client.kafka.producer import EventProducer
from unlearnd.client.transport import Outcome, Poll
from unlearnd.schemas.errors import UnlearndError
from unlearnd.schemas.events import answers
from unlearnd.schemas.outputs import Receipt, Rejection, Version, decode_output
from unlearnd.schemas.parts import assemble, part_number, published_parts, whole
from unlearnd.schemas.status import Ack, Position


class KafkaTransport:
    """Its URL is kafka://HOST:PORT[,HOST:PORT…][?KEY=VALUE&…], with the keys of `[kafka]`."""

    def __init__(self, cluster: Cluster, partitions: int) -> None:
        self._cluster = cluster
        self._partitions = partitions
        self._open = AsyncExitStack()
        self._busy = asyncio.Lock()
        self._producer = EventProducer(cluster, partitions)
        self._open.push_async_callback(self._producer.aclose)
        self._offsets: Any = None  # a connection of its own, which no waiting fetch blocks
        self._readers: dict[int, Any] = {}  # of the models topic, by partition
        self._latest: dict[bytes, bytes] = {}
        self._seen = Seen()

    @classmethod
    async def connect(cls, url: str) -> Self:
        cluster = Cluster.at(url)
        with reaching_kafka():
            async with cluster.admin() as admin:
                found = await persist(lambda: admin.describe_topics(astuple(cluster.topics)))
        visible = {t["topic"]: len(t["partitions"]) for t in found if not t["error_code"]}
        if cluster.topics.events not in visible:
            raise UnlearndError(
                f"cannot see the topic {cluster.topics.events}; start `unlearnd serve --kafka` "
                "first, or check the URL's ?prefix= and your ACLs"
            )
        transport = cls(cluster, min(visible.values()))  # models stay put when a topic grows
        transport._offsets = await transport._open.enter_async_context(cluster.consumer())
        return transport

    async def send(self, events: Sequence[bytes]) -> Ack:
        return await self._producer.send(events)

    async def latest(self, model: str) -> bytes | None:
        home = partition_of(whole(model), self._partitions)
        await self._catch_up([home + (part_number(model) or 0)])
        if (parts := published_parts(model, self._version)) == 1:
            return self._latest.get(model.encode())
        await self._catch_up(range(home + 1, home + parts))
        return msgspec.json.encode(assemble(model, parts, self._version))

    async def position(self, model: str) -> int | None:
        return msgspec.json.decode(await self.latest(model) or b"{}", type=Position).position

    def _version(self, model: str) -> Version | None:
        output = decode_output(data) if (data := self._latest.get(model.encode())) else None
        return output if isinstance(output, Version) else None

    async def _catch_up(self, partitions: Iterable[int]) -> None:
        """Read these partitions of the models topic to their ends. They wrap around."""
        async with self._busy:
            with reaching_kafka():
                for partition in {partition % self._partitions for partition in partitions}:
                    tp = TopicPartition(self._cluster.topics.models, partition)
                    if partition not in self._readers:
                        reader = await self._open.enter_async_context(self._cluster.consumer(tp))
                        self._readers[partition] = reader
                    ends = await self._offsets.end_offsets([tp])
                    async for records in read_until(self._readers[partition], ends):
                        self._latest |= {r.key: r.value for r in records if self._seen.is_new(r)}

    @asynccontextmanager
    async def watch(self, request: str) -> AsyncIterator[Poll]:
        topics = (self._cluster.topics.receipts, self._cluster.topics.rejected)
        partitions = [TopicPartition(t, p) for t in topics for p in range(self._partitions)]
        needle = msgspec.json.encode(request)[:-1]
        found: list[Outcome] = []
        seen = Seen()

        async def poll(since: str) -> list[Outcome]:
            async for records in read_until(reader, await self._offsets.end_offsets(partitions)):
                fresh = (r for r in records if needle in r.value and seen.is_new(r))
                for output in (decode_output(record.value) for record in fresh):
                    if isinstance(output, Receipt | Rejection) and answers(output.request, request):
                        found.append(output)
            return [outcome for outcome in found if outcome.received_at >= since]

        with reaching_kafka():
            starts = await self._offsets.end_offsets(partitions)
            async with self._cluster.consumer(*partitions) as reader:
                for tp, offset in starts.items():
                    reader.seek(tp, offset)
                yield poll

    async def close(self) -> None:
        await self._open.aclose()
