"""Follows change feeds. The worker that holds a model reads all of its feed's partitions.

Each model has its own place in its feed, under the group PREFIX.feeds.MODEL, so one that is added
later starts from the beginning. Events and that place commit in one transaction. Sending a batch
twice, or late from a worker that was replaced, could bring a deleted row back.
"""

import asyncio
import logging
import math
import time
from collections.abc import Iterable
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

import msgspec
from aiokafka import TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from unlearnd.client.kafka.cluster import TIMEOUT, Cluster
from unlearnd.engine.model import learner_for
from unlearnd.engine.settings import ServiceSettings
from unlearnd.schemas.config import ModelConfig
from unlearnd.schemas.errors import ConfigError
from unlearnd.schemas.events import pack
from unlearnd.schemas.outputs import Rejection
from unlearnd.schemas.parts import part_names
from unlearnd.streams.debezium import FeedMessage, SchemaNeeded, Translation, Translator, Unreadable
from unlearnd.streams.debezium.documents import ID
from unlearnd.streams.relay import Relay
from unlearnd.workers.kafka.group import Claim, Own, fencing_producer
from unlearnd.workers.kafka.places import Place, PlaceLost, Places, tombstones_kept, way_on
from unlearnd.workers.kafka.registry import Outage, Registry
from unlearnd.workers.kafka.retry import keep_running, task_group

log = logging.getLogger("unlearnd")

_BATCH = 1000  # messages; translating them holds up the event loop
_LOOK_EVERY = 2.0  # seconds between looks for a topic, new partitions of it, or a schema
_ALARM_EVERY = 120.0  # seconds between the rejections of a feed that waits
_RENEW_EVERY = 3600.0  # the broker forgets offsets that are not committed again
_DEPOSED_FOR = TIMEOUT  # seconds for which a broker may wrongly take itself for the leader
_OVERTAKING = 10_000  # ms by which a row may reach the broker ahead of an earlier truncation
_COMPACTED = (
    "the relay fell further behind than the feed's delete.retention.ms, so deletes may be lost to "
    "compaction: `unlearnd drop` the model, take a new snapshot, and raise that setting"
)
_LOST = (
    "the feed is stopped, and its deletes wait: its offsets are lost, and starting over would "
    "bring deleted rows back. Give each partition an offset, just past the last delete that has a "
    "receipt: `kafka-consumer-groups.sh --bootstrap-server {brokers} --group {group} --topic "
    "{topic}:PARTITION --reset-offsets --to-offset OFFSET --execute`"
)


class Feeds:
    """Checks every model's source, so that a bad one stops a worker at its start."""

    def __init__(self, cluster: Cluster, settings: ServiceSettings, relay: Relay) -> None:
        self.cluster = cluster
        self.settings = settings
        self.relay = relay
        self.registries: dict[str, Registry] = {}
        for model, config in settings.config.models.items():
            _check_id(model, config)
            if config.source and config.source.registry:
                self.registries[model] = Registry(model, config.source)

    async def beside(self, own: Own, partition: int, claim: Claim) -> None:
        """Own a partition, and meanwhile follow the feeds of its models."""
        async with task_group() as tasks:
            for model, config in self.settings.config.models.items():
                if config.source and self.settings.partition_of(model) == partition:
                    follow = partial(self._follow, model, config.source.topic, claim)
                    tasks.create_task(keep_running(f"the feed of {model}", follow))
            await own(partition, claim)

    async def _follow(self, model: str, topic: str, claim: Claim) -> None:
        """Returns to be started over: when the topic gains partitions, or a lost place is given."""
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            admin = await enter(self.cluster.admin())
            partitions = await _await_topic(admin, model, topic)
            parts = part_names(model, self.settings.config.models[model].parts)
            homes = list(map(self.settings.home_of, parts))
            places = Places(self.cluster, admin, model, homes, partitions)
            producer = await enter(fencing_producer(self.cluster, places.group, claim))
            consumer = await enter(
                self.cluster.consumer(
                    *partitions,
                    auto_offset_reset="none",
                    metadata_max_age_ms=int(_LOOK_EVERY * 1000),
                )
            )
            feed = _Feed(self, places, consumer, producer, await enter(self.cluster.producer()))
            try:
                await feed.resume()
            except PlaceLost as lost:
                await feed.await_place(lost)
                return
            log.info("%s: following %s", model, topic)
            while len(consumer.partitions_for_topic(topic) or ()) <= len(partitions):
                await feed.step()


class _Feed:
    """Starting `producer` has fenced the model's earlier relays. `keeper` writes to the journal."""

    def __init__(
        self, feeds: Feeds, places: Places, consumer: Any, producer: Any, keeper: Any
    ) -> None:
        self._feeds = feeds
        self._model = model = places.model
        self._topic = places.partitions[0].topic
        self._places = places
        self._consumer = consumer
        self._producer = producer
        self._keeper = keeper
        config, learner = feeds.settings.config.models[model], learner_for(model, feeds.settings)
        self._translator = Translator(model, config, learner.encode)
        self._at: dict[TopicPartition, Place] = {}
        self._kept = math.inf  # seconds for which a tombstone stays
        self._ends: dict[TopicPartition, int] = {}  # of the feed, at `_looked_at`
        self._looked_at = 0.0
        self._renew_at = 0.0
        self._retry_at = 0.0  # of the partitions that wait at a message
        self._waits: dict[TopicPartition, tuple[int, str]] = {}  # at which offset, and why
        self._alarm_at: dict[TopicPartition, float] = {}

    async def resume(self) -> None:
        self._at, remade = await self._places.find(self._consumer)
        for tp, place in self._at.items():
            self._consumer.seek(tp, place.offset)
        if len(self._at) > 1:
            self._translator.floor = max(place.floor for place in self._at.values())
        if remade:
            await self._mend(remade)

    async def await_place(self, lost: PlaceLost) -> None:
        """The beginning would bring deleted rows back, and the end would skip deletes."""
        reason = _LOST.format(
            brokers=self._feeds.cluster.config.brokers, group=self._places.group, topic=self._topic
        )
        alarm_at = 0.0
        while not (alarm_at and await self._places.are_committed()):
            if time.monotonic() >= alarm_at:
                alarm_at = time.monotonic() + _ALARM_EVERY
                rejections = [self._reject(*place, reason) for place in lost.last_deletes.items()]
                await self._transact(Translation(rejections=rejections), {})
            await asyncio.sleep(_LOOK_EVERY)

    async def step(self) -> None:
        if renewing := time.monotonic() > self._renew_at:
            await self._look_at_topic()
        if time.monotonic() > self._retry_at:
            self._consumer.resume(*self._consumer.paused())
        try:
            fetched = await self._consumer.getmany(timeout_ms=500, max_records=_BATCH)
        except OffsetOutOfRangeError as error:
            await self._mend(error.args[0])
            return
        translation = Translation()
        if records := {(r.partition, r.offset): r for batch in fetched.values() for r in batch}:
            messages = [FeedMessage(*place, r.key, r.value) for place, r in records.items()]
            translation = await self._feeds.relay.translate(self._translator, messages)
        held = {TopicPartition(self._topic, p): at for p, at in translation.held.items()}
        for tp, (offset, _) in held.items():
            self._consumer.seek(tp, offset)
            fetched[tp] = [record for record in fetched[tp] if record.offset < offset]
        positions = {tp: await self._consumer.position(tp) for tp in self._at}
        moved = any(position != self._at[tp].offset for tp, position in positions.items())
        alarms = self._advance(fetched, positions)
        for partition, offset, *_ in translation.truncations:
            await self._rewind_others(records[partition, offset])
        if moved or renewing:
            translation.rejections += alarms
            await self._commit(translation)
        for tp in [tp for tp, (offset, _) in self._waits.items() if positions[tp] > offset]:
            log.info("%s: the feed goes on at %s/%d", self._model, *tp)
            del self._waits[tp], self._alarm_at[tp]
        needed = {why.id for _, why in held.values() if isinstance(why, SchemaNeeded)}
        failures = await self._fetch_schemas(needed)
        for tp, (offset, why) in held.items():
            if obstacle := failures.get(why.id) if isinstance(why, SchemaNeeded) else why:
                await self._wait(tp, offset, obstacle)

    async def _fetch_schemas(self, ids: set[int]) -> dict[int, Unreadable]:
        """Returns why some could not be had."""
        failures, decoders = {}, self._translator.decoders
        for id in ids - decoders.keys():
            try:
                decoders[id] = await self._feeds.registries[self._model].decoder(id)
            except Unreadable as failure:
                failures[id] = failure
        return failures

    async def _wait(self, tp: TopicPartition, offset: int, why: Unreadable) -> None:
        """Try again later, while the other partitions go on. Rejections keep an alert firing."""
        now = time.monotonic()
        self._retry_at = now + _LOOK_EVERY
        self._consumer.pause(tp)
        reason = f"the feed waits at {tp.topic}/{tp.partition}/{offset}: {why}"
        if self._waits.get(tp) != (offset, str(why)):
            self._waits[tp] = offset, str(why)
            if isinstance(why, Outage):  # it may pass before anyone need be called
                log.warning("%s: %s", self._model, reason)
                self._alarm_at.setdefault(tp, now + _ALARM_EVERY)
            else:
                self._alarm_at[tp] = now
        if now >= self._alarm_at[tp]:
            self._alarm_at[tp] = now + _ALARM_EVERY
            await self._transact(Translation(rejections=[self._reject(tp, offset, reason)]), {})

    async def _look_at_topic(self) -> None:
        """Often enough that an idle feed never seems to be behind by its tombstones' lifetime."""
        kept = await tombstones_kept(self._places.admin, self._topic)
        self._kept, self._looked_at = kept, time.time()
        self._ends = await self._consumer.end_offsets(list(self._at))
        self._renew_at = time.monotonic() + min(max(kept / 4, 1), _RENEW_EVERY)

    def _advance(
        self, fetched: dict[TopicPartition, list[Any]], positions: dict[TopicPartition, int]
    ) -> list[Rejection]:
        alarms, now = [], time.time()
        for tp, place in self._at.items():
            start = place.offset
            read = [(record.offset, record.timestamp / 1000) for record in fetched.get(tp, ())]
            if place.advance(read, positions[tp], now, self._kept):
                alarms.append(self._reject(tp, start, _COMPACTED))
                place.fresh_at = now  # once is enough for the whole backlog
            if place.offset >= self._ends[tp]:
                place.fresh_at = max(place.fresh_at or 0, self._looked_at)
        return alarms

    async def _rewind_others(self, truncation: Any) -> None:
        """Rows written after a truncation may have been relayed before it. Read them again."""
        others = [tp for tp in self._at if tp.partition != truncation.partition]
        since = dict.fromkeys(others, max(truncation.timestamp - _OVERTAKING, 0))
        for tp, found in (await self._consumer.offsets_for_times(since)).items():
            if found and found.offset < self._at[tp].offset:
                self._seek(tp, found.offset)

    async def _mend(self, partitions: Iterable[TopicPartition]) -> None:
        """Move the places that are not in the topic, and say what that may cost."""
        translation = Translation()
        for tp in partitions:
            place = self._at[tp]
            offset, reason = await way_on(self._consumer, tp, place, _DEPOSED_FOR)
            if reason:
                translation.rejections.append(self._reject(tp, place.offset, reason))
                place.fresh_at = time.time()
            self._seek(tp, offset)
        await self._commit(translation)

    def _seek(self, tp: TopicPartition, offset: int) -> None:
        self._consumer.seek(tp, offset)
        self._at[tp].offset = offset

    def _reject(self, tp: TopicPartition, offset: int, reason: str) -> Rejection:
        message = FeedMessage(tp.partition, offset, None, None)
        return self._translator.reject(message, "bad_event", reason, time.time())

    async def _commit(self, translation: Translation) -> None:
        for place in self._at.values():
            place.floor = self._translator.floor or 0
        await self._transact(translation, self._at)
        async with asyncio.timeout(TIMEOUT):
            await self._places.keep(self._keeper, self._at)

    async def _transact(self, translation: Translation, at: dict[TopicPartition, Place]) -> None:
        topics, producer = self._feeds.cluster.topics, self._producer
        home = {"key": self._model.encode(), "partition": self._places.home}
        outgoing = [(topics.events, message) for message in pack(translation.events)]
        outgoing += [(topics.rejected, msgspec.json.encode(r)) for r in translation.rejections]
        offsets = {tp: (p.offset, msgspec.json.encode(p).decode()) for tp, p in at.items()}
        async with asyncio.timeout(TIMEOUT):
            await producer.begin_transaction()
            deliveries = [await producer.send(topic, data, **home) for topic, data in outgoing]
            await asyncio.gather(*deliveries)  # aiokafka would commit past a failed send
            if offsets:
                await producer.send_offsets_to_transaction(offsets, self._places.group)
            await producer.commit_transaction()
        self._feeds.relay.report(self._model, translation)


def _check_id(model: str, config: ModelConfig) -> None:
    if config.source and config.source.of_documents and (config.id or ID).split(".")[0] != ID:
        raise ConfigError(f'models.{model}: MongoDB\'s deletes hold only {ID}; set id = "{ID}"')


async def _await_topic(admin: Any, model: str, topic: str) -> list[TopicPartition]:
    if topic not in await admin.list_topics():
        log.warning(
            "%s: waiting for the topic %s, which the connector makes with its first row; "
            "if it exists, check source.topic and the ACLs",
            model,
            topic,
        )
        while topic not in await admin.list_topics():
            await asyncio.sleep(_LOOK_EVERY)
    described = {found["topic"]: found["partitions"] for found in await admin.describe_topics()}
    if not described.get(topic):
        raise ConnectionError(f"the topic {topic} is not ready")
    return [TopicPartition(topic, p["partition"]) for p in described[topic]]
