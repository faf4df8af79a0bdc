"""One partition's journal: a compacted topic, written in transactions with the outputs."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import groupby, repeat, takewhile
from typing import Any

import msgspec
from aiokafka import TopicPartition

from unlearnd.client.kafka.cluster import TIMEOUT, Cluster, read_until
from unlearnd.client.kafka.compat import Record, record_batches
from unlearnd.engine.journal import Commit, Encoded, Forward
from unlearnd.engine.restored import Restored
from unlearnd.schemas.journal import RELEASE, SHARD, journal_key
from unlearnd.schemas.outputs import Receipt, Rejection, Statement, Version, decode_output
from unlearnd.schemas.topics import FORWARDED_HEADER, ROUTE_HEADER
from unlearnd.streams.hosting import HostedShard
from unlearnd.workers.kafka.readback import Readback
from unlearnd.workers.kafka.retry import task_group

log = logging.getLogger("unlearnd")

_END_OF_RESTORE = journal_key(SHARD, suffix=b"restored")


class KafkaJournal:
    """Starting `producer` has fenced the partition's earlier owners: their writes now fail."""

    def __init__(
        self,
        cluster: Cluster,
        producer: Any,
        partition: int,
        readback: Readback,
        host: Callable[[], HostedShard],
    ) -> None:
        self._cluster = cluster
        self._topics = cluster.topics
        self._producer = producer
        self._partition = partition
        self._readback = readback
        self._delays = readback.delays
        self._host = host
        self._transaction = asyncio.Lock()
        self._versions: dict[str, bytes] = {}  # the latest of each model
        self._deleted_again = 0  # how often a replica was found with records that it should lack

    async def restore(self) -> Restored:
        """The entries, in the order of their last writes."""
        tp, started = self._own(self._topics.journal), time.monotonic()
        # Our own write marks the end. A broker that only thinks it leads would name an early one.
        [written] = await self._transact(Commit({_END_OF_RESTORE: b"{}"}))
        if written.offset < 0:  # as when a broker acknowledges a repeated batch
            raise ConnectionError("the broker did not say where the journal ends")
        entries = Restored()
        async with self._cluster.consumer(tp, max_partition_fetch_bytes=2**23) as consumer:
            async for records in read_until(consumer, {tp: written.offset}):
                earlier = takewhile(lambda record: record.offset < written.offset, records)
                entries.play((record.key, record.value) for record in earlier)
        if time.monotonic() - started > self._delays.tombstones_kept / 2:
            # We could have read a record and then missed its tombstone.
            raise TimeoutError("the restore came too close to the journal's delete.retention.ms")
        self._versions = entries.of_each_model(RELEASE)
        return entries

    async def write(self, commit: Commit) -> None:
        async with self._transaction:
            await self._transact(commit)

    async def heartbeat(self, partition: int) -> None:
        """An empty message. An idle segment never closes, and a closed one is all that can go."""
        await self.write(Commit(forwards=[Forward(partition, time.time(), b"[]")]))

    async def erase(self) -> tuple[str, ...]:
        while True:
            deleted_again = self._deleted_again  # rounds overlap, and any of them may find some
            await self._erase_on_every_replica()
            if self._deleted_again == deleted_again:
                return self._topics.events, self._topics.journal, self._topics.models

    async def _erase_on_every_replica(self) -> None:
        readback, delays = self._readback, self._delays
        journal, models = self._own(self._topics.journal), self._own(self._topics.models)
        ends = await readback.ends([journal, models])
        await asyncio.sleep(delays.roll + 0.1)  # the next append is sure to open a new segment
        await self._repeat_a_version()
        async with task_group() as tasks:
            tasks.create_task(readback.await_purge())
            await readback.await_compaction(models, ends[models])
            valued = await readback.await_compaction(journal, ends[journal])
            await self._delete_again(valued, ends[journal])
            await readback.replicas.await_running_for(delays.file_delete)  # unreadable is not gone

    async def _delete_again(self, valued: set[bytes], end: int) -> None:
        """A replica that was away until a tombstone had expired would keep that record for good."""
        host = self._host()
        if not (deleted := host.shard.deleted_among(valued)):
            return
        await host.commit()
        deleted -= await self._readback.keys_since(self._own(self._topics.journal), end)
        if deleted:
            log.warning("deleting again what a replica has missed: %d record(s)", len(deleted))
            self._deleted_again += 1
            await host.commit(delete_again=list(deleted))

    async def _repeat_a_version(self) -> None:
        """The heartbeat of the models topic: the same bytes again, so no new noise."""
        async with self._transaction:
            if data := min(self._versions.values(), key=len, default=None):
                await self._transact(Commit(outputs=[Encoded(decode_output(data), data)]))

    async def _transact(self, commit: Commit) -> list[Any]:
        """Returns where each batch landed."""
        async with asyncio.timeout(TIMEOUT):
            await self._producer.begin_transaction()
            deliveries = [
                await self._send(batch, tp)
                for tp, records in self._route(commit).items()
                for batch in record_batches(self._producer, records)
            ]
            placed = await asyncio.gather(*deliveries)  # aiokafka would commit past a failed send
            await self._producer.commit_transaction()
        self._versions |= {o.model: data for o, data in commit.outputs if isinstance(o, Version)}
        return placed

    async def _send(self, batch: Any, tp: TopicPartition) -> Any:
        while tp.partition not in await self._producer.partitions_for(tp.topic):  # a new one
            await asyncio.sleep(0.1)
            await self._producer.client.force_metadata_update()
        return await self._producer.send_batch(batch, tp.topic, partition=tp.partition)

    def _route(self, commit: Commit) -> dict[TopicPartition, Iterable[Record]]:
        routed: dict[TopicPartition, list[Record]] = defaultdict(list)
        for kind, outputs in groupby(commit.outputs, lambda encoded: type(encoded.output)):
            topic = self._topics.models
            if issubclass(kind, Receipt | Statement):
                topic = self._topics.receipts
            elif issubclass(kind, Rejection):
                topic = self._topics.rejected
            routed[self._own(topic)] += (
                (output.model.encode() if output.model else None, data, [])
                for output, data in outputs
            )
        for partition, received_at, message, route in commit.forwards:
            headers = [(FORWARDED_HEADER, b"%.3f" % received_at)]
            if route:
                headers.append((ROUTE_HEADER, msgspec.json.encode(route)))
            routed[TopicPartition(self._topics.events, partition)].append((None, message, headers))
        entries: Iterable[Record] = zip(commit.entries, commit.entries.values(), repeat([]))
        return {**routed, self._own(self._topics.journal): entries}

    def _own(self, topic: str) -> TopicPartition:
        return TopicPartition(topic, self._partition)
