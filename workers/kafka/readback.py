"""Confirms erasure by reading every replica back, aborted records too: they are on disk."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError, NotLeaderForPartitionError, OffsetOutOfRangeError

from unlearnd.client.kafka.cluster import Cluster, read_until
from unlearnd.client.kafka.compat import fetch_from, network_of
from unlearnd.workers.kafka.replicas import Replicas
from unlearnd.workers.kafka.retry import DENIED
from unlearnd.workers.kafka.settings import Delays

T = TypeVar("T")


class _NotCompacted(Exception):
    pass


@dataclass(frozen=True)
class Readback:
    """A broker's trouble only delays its methods, since it need not cost a partition its state."""

    cluster: Cluster
    delays: Delays
    replicas: Replicas
    admin: Any
    offsets: Any  # a consumer that is `read_uncommitted`: the stable offset can trail a commit

    async def ends(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
        """Where the partitions end now. It returns once every replica has come that far."""
        await self.replicas.await_in_sync()  # a broker that is out of touch could answer too low
        ends: dict[TopicPartition, int] = await self._patiently(
            partial(self.offsets.end_offsets, partitions)
        )
        await self.replicas.await_in_sync()
        return ends

    async def await_purge(self) -> None:
        """Wait until every event that is on the events topic now has left every replica's disk.

        It covers all partitions, since a forwarded event has a copy where it first arrived. Each
        owner purges its own; a log that starts past today's end has taken an append since, which
        closed the segment. The broker then removes that segment in its own time.
        """
        partitions = self.replicas.partitions(self.cluster.topics.events)
        ends = await self._patiently(partial(self.offsets.end_offsets, partitions))
        removal = self.delays.retention_check + self.delays.file_delete
        while not (
            await self._patiently(partial(self._start_past, ends))
            and await self.replicas.run_for(removal)
        ):
            await self._pause()

    async def await_compaction(self, tp: TopicPartition, end: int) -> set[bytes]:
        """Wait until no replica has a value that was replaced or deleted before offset `end`.

        Returns the keys that then have a value on any of them.
        """
        valued: set[bytes] = set()
        checked: set[int] = set()
        refused: set[int] = set()
        while unchecked := set(self.replicas.brokers[tp]) - checked:
            node = min(unchecked)
            try:
                valued |= await self._compacted_keys(node, tp, end)
                checked.add(node)
            except NotLeaderForPartitionError:
                # Some clusters let only leaders be read. Each follower gets the time to compact.
                if node in refused and not self.replicas.obstacles:
                    checked.add(node)
                else:
                    await self.replicas.await_running_for(
                        self.delays.roll + self.delays.cleaner_backoff
                    )
                    refused.add(node)
            except DENIED:
                raise
            except (_NotCompacted, KafkaError):
                refused = set()
                await self._pause()
        return valued

    async def keys_since(self, tp: TopicPartition, offset: int) -> set[bytes]:
        async def read() -> set[bytes]:
            ends = await self.offsets.end_offsets([tp])
            async with self.cluster.consumer(tp, isolation_level="read_uncommitted") as consumer:
                consumer.seek(tp, offset)
                return {r.key async for records in read_until(consumer, ends) for r in records}

        return await self._patiently(read)

    async def _start_past(self, offsets: dict[TopicPartition, int]) -> bool:
        starts = await self.offsets.beginning_offsets(list(offsets))
        if self.replicas.obstacles or any(starts[tp] <= offset for tp, offset in offsets.items()):
            return False
        for tp, offset in offsets.items():
            for node in self.replicas.brokers[tp]:  # followers move their starts a little later
                with suppress(OffsetOutOfRangeError, NotLeaderForPartitionError):
                    await fetch_from(network_of(self.admin), node, tp, offset)
                    return False
        return True

    async def _compacted_keys(self, node: int, tp: TopicPartition, end: int) -> set[bytes]:
        valued: set[bytes] = set()
        offset = (await self.offsets.beginning_offsets([tp]))[tp]
        while offset < end:
            records, reached = await fetch_from(network_of(self.admin), node, tp, offset)
            if reached == offset:  # it has yet to catch up
                raise _NotCompacted
            for record in records:
                if record.offset >= end:
                    break
                if record.key in valued:
                    raise _NotCompacted
                if record.value is not None:
                    valued.add(record.key)
            offset = reached
        return valued

    async def _pause(self) -> None:
        await asyncio.sleep(self.delays.heartbeat)
        if self.replicas.obstacles:  # asking again would only add to the other brokers' load
            await self.replicas.await_in_sync()

    async def _patiently(self, ask: Callable[[], Awaitable[T]]) -> T:
        while True:
            try:
                return await ask()
            except DENIED:
                raise
            except (KafkaError, ConnectionError, TimeoutError):
                await asyncio.sleep(1)
