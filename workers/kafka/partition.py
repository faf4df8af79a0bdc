"""Owning one partition: fence, restore, and then feed its events to the agents."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import Any

from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.errors import KafkaError

from unlearnd.client.kafka.cluster import TIMEOUT, Cluster
from unlearnd.engine.shard import Applied, Message, Shard
from unlearnd.engine.terms import Terms
from unlearnd.schemas.errors import StorageError
from unlearnd.schemas.events import split_message
from unlearnd.schemas.topics import FORWARDED_HEADER
from unlearnd.streams.app import Agents
from unlearnd.streams.hosting import HostedShard
from unlearnd.workers.kafka.journal import KafkaJournal
from unlearnd.workers.kafka.settings import Delays

log = logging.getLogger("unlearnd")
_BATCH_EVENTS = 8000

# Records a position in the consumer group (None repeats the last), or raises if we are not in it.
Claim = Callable[[int | None], Awaitable[None]]


@dataclass(frozen=True)
class PartitionRunner:
    cluster: Cluster
    terms: Terms
    delays: Delays
    agents: Agents
    skip_lost_events: bool

    async def run(self, partition: int, claim: Claim) -> None:
        """A first start, a takeover and recovery from any failure all take this one path."""
        started = time.monotonic()
        tp = TopicPartition(self.cluster.topics.events, partition)
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            await claim(None)  # a worker that slept through a rebalance must not fence the owner
            producer = await enter(
                self.cluster.producer(
                    transactional_id=f"{self.cluster.config.prefix}.{partition}",
                    transaction_timeout_ms=int(TIMEOUT * 1000),
                )
            )
            await claim(None)
            journal = KafkaJournal(self.cluster, producer, partition, self.delays)
            shard = await asyncio.to_thread(
                Shard, self.terms, await journal.restore(), time.time(), partition
            )
            consumer = await enter(self.cluster.consumer(tp, auto_offset_reset="none"))
            await self._seek(consumer, tp, shard)
            admin = await enter(self.cluster.admin())
            host = await enter(self.agents.host(shard, journal))
            host.spawn(self._feed(consumer, tp, host))
            host.spawn(self._purge(admin, tp, host, journal, claim))
            models = ", ".join(f"{n} ({len(m.dataset):,} records)" for n, m in shard.models.items())
            took = time.monotonic() - started
            level = logging.INFO if models else logging.DEBUG
            log.log(level, "took partition %d in %.1f s: %s", partition, took, models)
            await host.until_failure()

    async def _seek(self, consumer: Any, tp: TopicPartition, shard: Shard) -> None:
        consumer.seek(tp, shard.ledger.position)
        async with self.cluster.consumer(isolation_level="read_uncommitted") as offsets:
            start = (await offsets.beginning_offsets([tp]))[tp]
            end = (await offsets.end_offsets([tp]))[tp]
        if start <= shard.ledger.position <= end:
            return
        if not self.skip_lost_events:
            raise StorageError(
                f"the journal expects offset {shard.ledger.position} of {tp.topic} partition "
                f"{tp.partition}, which holds {start} to {end}, so events are lost. After a "
                "restore from backup, start once with --skip-lost-events and run `reapply`"
            )
        shard.ledger.position = start
        consumer.seek(tp, start)

    async def _feed(self, consumer: Any, tp: TopicPartition, host: HostedShard) -> None:
        """One batch commits while the next is applied; fetching waits for that, bounding memory."""
        committing: asyncio.Task[Applied] | None = None
        while True:
            records = (await consumer.getmany(timeout_ms=500)).get(tp, ())
            host.lag = max((consumer.last_stable_offset(tp) or 0) - await consumer.position(tp), 0)
            for messages in _batches(records):
                previous, committing = committing, host.spawn(self.agents.submit(host, messages))
                if previous:
                    await previous

    async def _purge(
        self, admin: Any, tp: TopicPartition, host: HostedShard, journal: KafkaJournal, claim: Claim
    ) -> None:
        """Events leave the topic as soon as the journal has them, rejected ones too."""
        while True:
            await journal.heartbeat()
            await asyncio.sleep(self.delays.heartbeat / 2)
            position = host.shard.ledger.position
            await host.flush()
            async with asyncio.timeout(TIMEOUT):
                await admin.delete_records({tp: RecordsToDelete(before_offset=position)})
            with suppress(KafkaError, TimeoutError):  # only for the usual lag tools
                await claim(position)
            await asyncio.sleep(self.delays.heartbeat / 2)


def _batches(records: Iterable[Any]) -> Iterator[list[Message]]:
    """A fetch may be many times its size once decompressed, too much for one turn of the loop."""
    batch: list[Message] = []
    events = 0
    for message in map(_message, records):
        batch.append(message)
        if (events := events + len(message.events) + 1) >= _BATCH_EVENTS:
            yield batch
            batch, events = [], 0
    if batch:
        yield batch


def _message(record: Any) -> Message:
    received_at, forwarded = record.timestamp / 1000, False
    for name, value in record.headers:
        if name == FORWARDED_HEADER:
            forwarded = True
            with suppress(TypeError, ValueError):
                received_at = min(received_at, max(0.0, float(value)))
    return Message(split_message(record.value or b""), received_at, record.offset, forwarded)
