"""Owning one partition: fence, restore, and then feed its events to the agents."""

import asyncio
import gc
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from aiokafka import TopicPartition

from unlearnd.client.kafka.cluster import Cluster
from unlearnd.client.kafka.compat import bare
from unlearnd.engine.settings import ServiceSettings
from unlearnd.engine.shard import Shard
from unlearnd.schemas.errors import DamagedJournal
from unlearnd.streams.app import Agents
from unlearnd.streams.hosting import HostedShard
from unlearnd.workers.kafka.group import Claim, fencing_producer
from unlearnd.workers.kafka.intake import FETCH_BYTES, Intake
from unlearnd.workers.kafka.journal import KafkaJournal
from unlearnd.workers.kafka.readback import Readback
from unlearnd.workers.kafka.retry import task_group

log = logging.getLogger("unlearnd")
_REST_AFTER_DAMAGE = 10.0  # seconds; by then another replica may lead


@dataclass(frozen=True)
class PartitionRunner:
    cluster: Cluster
    settings: ServiceSettings
    readback: Readback
    agents: Agents
    peers_agree: Callable[[], Awaitable[bool]]  # whether all workers declare our columns
    skip_lost_events: bool
    _restored: set[int] = field(default_factory=set)  # the partitions that were ever held here

    async def run(self, partition: int, claim: Claim) -> None:
        """A first start, a takeover and recovery from any failure all take this one path."""
        try:
            await self._own(partition, claim, erase_leftovers=False)
            while True:  # only a restore rewrites the records without that feature
                await self._own(partition, claim, erase_leftovers=True)
        except DamagedJournal as error:
            log.error(
                "partition %d of %s is not served: %s. If its leader was away for long, stop that "
                "broker, empty its copy of the partition and start it again; otherwise restore a "
                "backup and run `unlearnd reapply`",
                partition,
                self.cluster.topics.journal,
                error,
            )
            await asyncio.sleep(_REST_AFTER_DAMAGE)

    async def _own(self, partition: int, claim: Claim, erase_leftovers: bool) -> None:
        """Returns when it is time to erase the values of a removed feature."""
        started = time.monotonic()
        if partition in self._restored:
            gc.collect()  # the earlier shard's secret state must not outlive this one's erasures
        self._restored.add(partition)
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            name = f"{self.cluster.config.prefix}.{partition}"
            producer = await enter(fencing_producer(self.cluster, name, claim))
            hosted = partial(self.agents.shards.__getitem__, partition)
            journal = KafkaJournal(self.cluster, producer, partition, self.readback, hosted)
            shard = await asyncio.to_thread(
                Shard,
                self.settings,
                await journal.restore(),
                time.time(),
                partition,
                erase_leftovers,
            )
            intake = await self._open(stack, partition, shard)
            admin = await enter(self.cluster.admin())
            host = await enter(self.agents.host(shard, journal))
            self._start(intake, admin, host, journal, claim)
            host.spawn(self._follow_added(admin, host, journal))
            models = ", ".join(f"{n} ({len(m.dataset):,} records)" for n, m in shard.models.items())
            took = time.monotonic() - started
            level = logging.INFO if models else logging.DEBUG
            log.log(level, "took partition %d in %.1f s: %s", partition, took, models)
            async with task_group() as tasks:
                failure = tasks.create_task(host.until_failure())
                await host.restore_due.wait()
                while not await self.peers_agree():
                    await asyncio.sleep(self.readback.delays.heartbeat)
                failure.cancel()

    async def _open(self, stack: AsyncExitStack, partition: int, shard: Shard) -> Intake:
        tp = TopicPartition(self.cluster.topics.events, partition)
        reading = self.cluster.consumer(
            tp,
            auto_offset_reset="none",
            max_partition_fetch_bytes=FETCH_BYTES,
            value_deserializer=bare,
        )
        intake = Intake(tp, await stack.enter_async_context(reading))
        await intake.seek(self.cluster, shard, self.skip_lost_events)
        return intake

    def _start(
        self, intake: Intake, admin: Any, host: HostedShard, journal: KafkaJournal, claim: Claim
    ) -> None:
        host.spawn(intake.feed(host))
        host.spawn(intake.purge(admin, host, journal, claim, self.readback.delays.heartbeat))

    async def _follow_added(self, admin: Any, host: HostedShard, journal: KafkaJournal) -> None:
        """Partitions that are added to the events topic are shared out among the first ones."""
        replicas, step = self.readback.replicas, self.settings.partitions
        partition = host.shard.partition + step
        async with AsyncExitStack() as stack:
            while True:
                while TopicPartition(self.cluster.topics.events, partition) not in replicas.brokers:
                    await asyncio.sleep(replicas.period)
                log.warning(
                    "%s has gained partition %d. Its events are passed on to their models, but "
                    "an add with 'readmit' is refused there",
                    self.cluster.topics.events,
                    partition,
                )
                intake = await self._open(stack, partition, host.shard)
                self._start(intake, admin, host, journal, claim=lambda _: asyncio.sleep(0))
                partition += step
