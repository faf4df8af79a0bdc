"""One partition's journal: a compacted topic, written in transactions with the outputs."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from aiokafka import TopicPartition

from unlearnd.client.kafka.cluster import TIMEOUT, Cluster, read_until
from unlearnd.engine.journal import Commit, Encoded, Forward
from unlearnd.schemas.journal import RELEASE
from unlearnd.schemas.outputs import Receipt, Rejection, Statement, decode_output
from unlearnd.schemas.topics import FORWARDED_HEADER
from unlearnd.workers.kafka.readback import await_compaction, await_purge
from unlearnd.workers.kafka.settings import Delays

_Record = tuple[bytes | None, bytes | None, list[tuple[str, bytes]]]  # key, value, headers


class KafkaJournal:
    """Starting `producer` has fenced the partition's earlier owners: their writes now fail."""

    def __init__(self, cluster: Cluster, producer: Any, partition: int, delays: Delays) -> None:
        self._cluster = cluster
        self._topics = cluster.topics
        self._producer = producer
        self._partition = partition
        self._delays = delays
        self._transaction = asyncio.Lock()
        self._versions: dict[bytes, bytes] = {}  # the latest of each model, by journal key

    async def restore(self) -> dict[bytes, bytes]:
        tp, started = self._own(self._topics.journal), time.monotonic()
        entries: dict[bytes, bytes] = {}
        async with self._cluster.consumer(tp, max_partition_fetch_bytes=2**23) as consumer:
            async for records in read_until(consumer, await consumer.end_offsets([tp])):
                for record in records:
                    if record.value is None:
                        entries.pop(record.key, None)
                    else:
                        entries[record.key] = record.value
        if time.monotonic() - started > self._delays.tombstones_kept / 2:
            # We could have read a record and then missed its tombstone.
            raise TimeoutError("the restore came too close to the journal's delete.retention.ms")
        self._versions = {key: data for key, data in entries.items() if key.startswith(RELEASE)}
        return entries

    async def write(self, commit: Commit) -> None:
        async with self._transaction:
            await self._transact(commit)

    async def heartbeat(self) -> None:
        """An empty message. An idle segment never closes, and a closed one is all that can go."""
        await self.write(Commit(forwards=[Forward(self._partition, time.time(), b"[]")]))

    async def erase(self) -> tuple[str, ...]:
        topics, delays = self._topics, self._delays
        compacted = [self._own(topics.journal), self._own(topics.models)]
        # The stable offset can trail a commit that has just returned; the true end cannot.
        async with self._cluster.consumer(isolation_level="read_uncommitted") as consumer:
            ends = await consumer.end_offsets(compacted)
        await asyncio.sleep(delays.roll + 0.1)  # the next append is sure to open a new segment

        await self._repeat_a_version()
        purged = asyncio.create_task(await_purge(self._cluster, delays))
        try:
            for tp in compacted:
                await await_compaction(self._cluster, tp, ends[tp], delays)
            await purged
        finally:
            purged.cancel()
        await asyncio.sleep(delays.file_delete + delays.heartbeat)  # unreadable is not yet gone
        return topics.events, topics.journal, topics.models

    async def _repeat_a_version(self) -> None:
        """The heartbeat of the models topic: the same bytes again, so no new noise."""
        async with self._transaction:
            if data := min(self._versions.values(), key=len, default=None):
                await self._transact(Commit(outputs=[Encoded(decode_output(data), data)]))

    async def _transact(self, commit: Commit) -> None:
        async with asyncio.timeout(TIMEOUT):
            await self._producer.begin_transaction()
            deliveries = [
                await self._producer.send_batch(batch, tp.topic, partition=tp.partition)
                for tp, records in self._route(commit).items()
                for batch in self._batches(records)
            ]
            await asyncio.gather(*deliveries)  # aiokafka would commit past a failed send
            await self._producer.commit_transaction()
        self._versions |= {k: v for k, v in commit.entries.items() if v and k.startswith(RELEASE)}

    def _route(self, commit: Commit) -> dict[TopicPartition, list[_Record]]:
        routed: dict[TopicPartition, list[_Record]] = defaultdict(list)
        for output, data in commit.outputs:
            topic = self._topics.models
            if isinstance(output, Receipt | Statement):
                topic = self._topics.receipts
            elif isinstance(output, Rejection):
                topic = self._topics.rejected
            routed[self._own(topic)].append(
                (output.model.encode() if output.model else None, data, [])
            )
        for partition, received_at, message in commit.forwards:
            header = (FORWARDED_HEADER, b"%.3f" % received_at)
            routed[TopicPartition(self._topics.events, partition)].append((None, message, [header]))
        routed[self._own(self._topics.journal)] = [(k, v, []) for k, v in commit.entries.items()]
        return routed

    def _batches(self, records: list[_Record]) -> Iterator[Any]:
        batch = self._producer.create_batch()
        for key, value, headers in records:
            while batch.append(key=key, value=value, headers=headers, timestamp=None) is None:
                yield batch
                batch = self._producer.create_batch()
        if records:
            yield batch

    def _own(self, topic: str) -> TopicPartition:
        return TopicPartition(topic, self._partition)
