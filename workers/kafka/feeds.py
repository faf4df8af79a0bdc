"""Follows change feeds. The worker that holds a model reads all of its feed's partitions.

Each model has its own place in its feed, under the group PREFIX.feeds.MODEL, so one that is added
later starts from the beginning. Events and that place commit in one transaction. Sending a batch
twice, or late from a worker that was replaced, could bring a deleted row back.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from aiokafka import TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from unlearnd.client.kafka.cluster import TIMEOUT, Cluster
from unlearnd.engine.model import learner_for
from unlearnd.engine.terms import Terms
from unlearnd.schemas.events import pack
from unlearnd.streams.debezium import FeedMessage, Translation, Translator
from unlearnd.streams.relay import Relay
from unlearnd.workers.kafka.group import Claim
from unlearnd.workers.kafka.retry import keep_running, task_group

log = logging.getLogger("unlearnd")

_BATCH = 1000  # messages; translating them holds up the event loop
_LOOK_EVERY = 2.0  # seconds between looks for a topic, or for new partitions of it
_RENEW_EVERY = 3600.0  # the broker forgets offsets that are not committed again
_OVERTAKING = 10_000  # ms by which a row may reach the broker ahead of an earlier truncation
_GAP = (
    "messages left the feed's topic unread, so deletes may be lost: `unlearnd drop` the model, "
    "take a new snapshot, and raise the topic's retention"
)

Own = Callable[[int, Claim], Awaitable[None]]


@dataclass(frozen=True)
class Feeds:
    cluster: Cluster
    terms: Terms
    relay: Relay

    async def beside(self, own: Own, partition: int, claim: Claim) -> None:
        """Own a partition, and meanwhile follow the feeds of its models."""
        async with task_group() as tasks:
            for model, config in self.terms.config.models.items():
                if config.source and self.terms.partition_of(model) == partition:
                    follow = partial(self._follow, model, config.source.topic, claim)
                    tasks.create_task(keep_running(f"the feed of {model}", follow))
            await own(partition, claim)

    async def _follow(self, model: str, topic: str, claim: Claim) -> None:
        """Returns when the topic gains partitions, to be started over."""
        group = f"{self.cluster.config.prefix}.feeds.{model}"
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            admin = await enter(self.cluster.admin())
            partitions = await _await_topic(admin, model, topic)
            await claim(None)  # a worker that slept through a rebalance must not fence the owner
            producer = await enter(
                self.cluster.producer(
                    transactional_id=group, transaction_timeout_ms=int(TIMEOUT * 1000)
                )
            )
            await claim(None)
            committed = await admin.list_consumer_group_offsets(group, partitions=partitions)
            consumer = await enter(
                self.cluster.consumer(
                    *partitions,
                    auto_offset_reset="none",
                    metadata_max_age_ms=int(_LOOK_EVERY * 1000),
                )
            )
            feed = _Feed(self, model, group, consumer, producer)
            await feed.resume(committed)
            log.info("%s: following %s", model, topic)
            while len(consumer.partitions_for_topic(topic) or ()) <= len(partitions):
                await feed.step()


class _Feed:
    """Starting `producer` has fenced the model's earlier relays."""

    _translator: Translator

    def __init__(self, feeds: Feeds, model: str, group: str, consumer: Any, producer: Any) -> None:
        self._feeds = feeds
        self._model = model
        self._group = group
        self._consumer = consumer
        self._producer = producer
        self._renew_at = 0.0

    async def resume(self, committed: dict[TopicPartition, Any]) -> None:
        terms, partitions = self._feeds.terms, list(self._consumer.assignment())
        for tp, start in (await self._consumer.beginning_offsets(partitions)).items():
            known = tp in committed and committed[tp].offset >= 0
            self._consumer.seek(tp, committed[tp].offset if known else start)
        floors = [int(place.metadata) for place in committed.values() if place.metadata.isdecimal()]
        self._translator = Translator(
            self._model,
            terms.config.models[self._model],
            learner_for(self._model, terms).encode,
            floor=max(floors, default=0) if len(partitions) > 1 else None,
        )

    async def step(self) -> None:
        try:
            fetched = await self._consumer.getmany(timeout_ms=500, max_records=_BATCH)
        except OffsetOutOfRangeError as error:
            await self._commit(await self._skip_gaps(error.args[0]))
            return
        records = {(r.partition, r.offset): r for batch in fetched.values() for r in batch}
        if records:
            messages = [FeedMessage(*place, r.key, r.value) for place, r in records.items()]
            translation = await self._feeds.relay.translate(self._translator, messages)
            for partition, offset, *_ in translation.truncations:
                await self._rewind_others(records[partition, offset])
            await self._commit(translation)
        elif time.monotonic() > self._renew_at:
            await self._commit(Translation())

    async def _rewind_others(self, truncation: Any) -> None:
        """Rows written after a truncation may have been relayed before it. Read them again."""
        others = [tp for tp in self._consumer.assignment() if tp.partition != truncation.partition]
        since = dict.fromkeys(others, max(truncation.timestamp - _OVERTAKING, 0))
        for tp, found in (await self._consumer.offsets_for_times(since)).items():
            if found and found.offset < await self._consumer.position(tp):
                self._consumer.seek(tp, found.offset)

    async def _skip_gaps(self, lost: dict[TopicPartition, int]) -> Translation:
        translation = Translation()
        for tp, start in (await self._consumer.beginning_offsets(list(lost))).items():
            self._consumer.seek(tp, start)
            place = FeedMessage(tp.partition, lost[tp], None, None)
            rejection = self._translator.reject(place, "bad_event", _GAP, time.time())
            translation.rejections.append(rejection)
        return translation

    async def _commit(self, translation: Translation) -> None:
        topics, producer = self._feeds.cluster.topics, self._producer
        home = {
            "key": self._model.encode(),
            "partition": self._feeds.terms.partition_of(self._model),
        }
        outgoing = [(topics.events, message) for message in pack(translation.events)]
        outgoing += [(topics.rejected, msgspec.json.encode(r)) for r in translation.rejections]
        floor = str(self._translator.floor or "")
        async with asyncio.timeout(TIMEOUT):
            partitions = self._consumer.assignment()
            offsets = {tp: (await self._consumer.position(tp), floor) for tp in partitions}
            await producer.begin_transaction()
            deliveries = [await producer.send(topic, data, **home) for topic, data in outgoing]
            await asyncio.gather(*deliveries)  # aiokafka would commit past a failed send
            await producer.send_offsets_to_transaction(offsets, self._group)
            await producer.commit_transaction()
        self._renew_at = time.monotonic() + _RENEW_EVERY
        self._feeds.relay.report(self._model, translation)


async def _await_topic(admin: Any, model: str, topic: str) -> list[TopicPartition]:
    """Asking for a topic by name could have the broker create it, with the wrong settings."""
    if topic not in await admin.list_topics():
        log.warning(
            "%s: waiting for the topic %s, which the connector makes with its first row; "
            "if it exists, check source.topic and the ACLs",
            model,
            topic,
        )
        while topic not in await admin.list_topics():
            await asyncio.sleep(_LOOK_EVERY)
    [described] = await admin.describe_topics([topic])
    if not described["partitions"]:
        raise ConnectionError(f"the topic {topic} is not ready")
    return [TopicPartition(topic, p["partition"]) for p in described["partitions"]]
