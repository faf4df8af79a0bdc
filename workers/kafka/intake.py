"""Feeds a shard from the events topic, and purges what the journal has taken."""

import asyncio
import logging
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.errors import KafkaError

from unlearnd.client.kafka.cluster import TIMEOUT, Cluster, persist
from unlearnd.engine.shard import Applied, Shard
from unlearnd.schemas.errors import StorageError
from unlearnd.streams.hosting import HostedShard
from unlearnd.streams.tasks import give_way
from unlearnd.workers.kafka.batches import BATCH_BYTES, batches
from unlearnd.workers.kafka.group import Claim
from unlearnd.workers.kafka.journal import KafkaJournal
from unlearnd.workers.kafka.retry import DENIED

log = logging.getLogger("unlearnd")
FETCH_BYTES = 3 * 2**20  # more than the default, since the loop waits for each fetch
_BATCHES_AHEAD = 32  # of the last commit, so that a slow transaction holds no events up
_LARGE_FETCH = 2**22  # bytes, once decompressed; such batches go one at a time


@dataclass(frozen=True)
class Intake:
    """Of one partition: the shard's own, or one that was added to the topic later."""

    tp: TopicPartition
    consumer: Any

    async def seek(self, cluster: Cluster, shard: Shard, skip_lost_events: bool) -> None:
        tp, position = self.tp, shard.position(self.tp.partition)
        async with cluster.consumer(isolation_level="read_uncommitted") as offsets:
            deadline = time.monotonic() + TIMEOUT
            while True:
                start = (await offsets.beginning_offsets([tp]))[tp]
                end = (await offsets.end_offsets([tp]))[tp]
                if position is None or position <= end or time.monotonic() > deadline:
                    break
                await asyncio.sleep(1)  # a deposed leader has a shorter log
        if position is not None and not start <= position <= end:
            if not skip_lost_events:
                raise StorageError(
                    f"the journal expects offset {position} of {tp.topic} partition "
                    f"{tp.partition}, which holds {start} to {end}, so events are lost. After a "
                    "restore from backup, start once with --skip-lost-events and run `reapply`"
                )
            position = None
        shard.seek(tp.partition, position := start if position is None else position)
        self.consumer.seek(tp, position)

    async def feed(self, host: HostedShard) -> None:
        """Some batches are applied while one commits. Fetching then waits, which bounds memory."""
        tp, consumer = self.tp, self.consumer
        uncommitted: deque[asyncio.Task[Applied]] = deque()
        while True:
            records = (await consumer.getmany(timeout_ms=500)).get(tp, ())
            end = consumer.last_stable_offset(tp) or 0
            host.lags[tp.partition] = max(end - await consumer.position(tp), 0)
            size = sum(len(record.value or b"") for record in records)
            for messages in batches(records, tp.partition, host.shard.decoders):
                uncommitted.append(host.spawn(host.submit(messages)))
                del messages  # they can go as soon as they are applied
                if size > BATCH_BYTES:
                    await give_way()
                while len(uncommitted) > (1 if size > _LARGE_FETCH else _BATCHES_AHEAD):
                    await uncommitted.popleft()

    async def purge(
        self, admin: Any, host: HostedShard, journal: KafkaJournal, claim: Claim, period: float
    ) -> None:
        """Events leave the topic as soon as the journal has them, rejected ones too."""
        purged_at = time.monotonic()
        while True:
            await journal.heartbeat(self.tp.partition)
            await asyncio.sleep(period / 2)
            position = host.shard.position(self.tp.partition) or 0
            await host.commit()
            try:
                await persist(partial(admin.delete_records, {self.tp: RecordsToDelete(position)}))
                purged_at = time.monotonic()
            except DENIED:
                raise
            except (KafkaError, TimeoutError) as error:  # the next purge covers these events too
                if time.monotonic() - purged_at > TIMEOUT:
                    purged_at = time.monotonic()
                    name = type(error).__name__
                    log.warning("cannot purge partition %d yet: %s", self.tp.partition, name)
            with suppress(KafkaError, TimeoutError):  # only for the usual lag tools
                await claim(position)
            await asyncio.sleep(period / 2)
