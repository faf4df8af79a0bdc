"""Confirms erasure by reading the topics back. It reads aborted records too: they are on disk."""

import asyncio

from aiokafka import TopicPartition

from unlearnd.client.kafka.cluster import Cluster, read_until
from unlearnd.workers.kafka.settings import Delays


async def await_purge(cluster: Cluster, delays: Delays) -> None:
    """Wait until every event that is on the events topic now is in a segment being deleted.

    It covers all partitions, since a forwarded event has a copy where it first arrived. Each
    owner purges its own; a log that starts past today's end has taken an append since, which
    closed the segment.
    """
    partitions = [
        TopicPartition(cluster.topics.events, p) for p in range(cluster.config.partitions)
    ]
    async with cluster.consumer(isolation_level="read_uncommitted") as consumer:
        ends = await consumer.end_offsets(partitions)
        while True:
            starts = await consumer.beginning_offsets(partitions)
            if all(starts[tp] > ends[tp] for tp in partitions):
                break
            await asyncio.sleep(delays.heartbeat / 2)
    await asyncio.sleep(delays.retention_check)


async def await_compaction(cluster: Cluster, tp: TopicPartition, end: int, delays: Delays) -> None:
    """Wait until no value before offset `end` has been replaced or deleted before `end`."""
    while await _holds_superseded(cluster, tp, end):
        await asyncio.sleep(delays.heartbeat)


async def _holds_superseded(cluster: Cluster, tp: TopicPartition, end: int) -> bool:
    valued: set[bytes] = set()
    async with cluster.consumer(tp, isolation_level="read_uncommitted") as consumer:
        async for records in read_until(consumer, {tp: end}):
            for record in records:
                if record.offset >= end:
                    break
                if record.key in valued:
                    return True
                if record.value is not None:
                    valued.add(record.key)
    return False
