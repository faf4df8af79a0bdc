"""How far a model has followed its feed.

The group's offsets decide, so that an operator can reset them. The broker forgets them after a
while, so the journal keeps a copy. That copy is written after the relay's transaction, not in it:
an open transaction in the journal would hide the later commits from a restore.
"""

import asyncio
import logging
import math
import re
import time
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from aiokafka import TopicPartition
from aiokafka.admin.config_resource import ConfigResourceType
from aiokafka.errors import TopicAuthorizationFailedError, for_code

from unlearnd.client.kafka.cluster import Cluster, read_until, settings_of
from unlearnd.schemas.journal import journal_key
from unlearnd.schemas.outputs import Receipt, decode_output
from unlearnd.schemas.parts import whole
from unlearnd.streams.debezium.translation import request_prefix
from unlearnd.workers.kafka.offsets import committed_offsets

log = logging.getLogger("unlearnd")

_KEPT_BY_DEFAULT = 86400.0
_REBUILD = "so deletes may be lost: `unlearnd drop` the model, take a new snapshot"
_EXPIRED = f"messages left the feed's topic unread, {_REBUILD}, and raise the topic's retention"
_REMADE = f"the feed's topic was made anew, {_REBUILD}, and leave the topic in place"
_CUT = f"the feed's topic ends before the relay's place, {_REBUILD}, and forbid unclean elections"


class Place(msgspec.Struct, kw_only=True):
    """In one partition of the feed. It is also the metadata of the group's offset."""

    offset: int
    floor: int = 0  # see `Translator`
    fresh_at: float | None = None  # see `advance`
    newest: float = 0.0  # no message before the offset has a later timestamp

    def advance(
        self, read: Iterable[tuple[int, float]], position: int, now: float, kept: float
    ) -> bool:
        """Move over the offsets and timestamps that were read, up to `position`.

        Returns whether it passed a hole that may have been a delete, which compaction removed.
        Transactions leave holes too, and a consumer cannot tell the two apart. But a tombstone
        stays for `kept` seconds after the pass that removes its row, so a hole is harmless while
        the relay is less than that behind. `fresh_at` says how far behind it is: the messages
        after it were written later, or else the relay only began then.
        """
        missed = False
        if position > self.offset:  # the markers that we passed have timestamps too
            self.newest = max(self.newest, now)
        for offset, timestamp in read:
            written = min(timestamp, now)
            fresh_at = written if self.fresh_at is None else self.fresh_at
            missed |= offset > self.offset and now - fresh_at > kept
            self.offset, self.fresh_at = offset + 1, max(fresh_at, written)
            self.newest = max(self.newest, timestamp)
        if self.fresh_at is not None:
            missed |= position > self.offset and now - self.fresh_at > kept
        self.offset = position
        return missed


class PlaceLost(Exception):
    """Deletes were relayed, and nothing says how far the relay had come."""

    def __init__(self, last_deletes: dict[TopicPartition, int]) -> None:
        self.last_deletes = last_deletes


@dataclass(frozen=True)
class Places:
    cluster: Cluster
    admin: Any
    model: str
    homes: Sequence[int]  # the model's partition, and then those of its other parts
    partitions: list[TopicPartition]

    @property
    def group(self) -> str:
        return f"{self.cluster.config.prefix}.feeds.{self.model}"

    @property
    def home(self) -> int:
        return self.homes[0]

    async def find(self, feed: Any) -> tuple[dict[TopicPartition, Place], list[TopicPartition]]:
        """Where the consumer `feed` goes on, and the partitions that were made anew meanwhile."""
        committed = await committed_offsets(self.admin, self.group, self.partitions)
        places = {tp: read_place(*found) for tp, found in committed.items()}
        if all(tp in places and places[tp].fresh_at for tp in self.partitions):
            return places, []

        kept = await self._kept()
        for tp in places.keys() & kept.keys():  # a reset clears the metadata
            places[tp].fresh_at = places[tp].fresh_at or kept[tp].fresh_at
        if recovered := {tp: place for tp, place in kept.items() if tp not in places}:
            log.warning(
                "%s: the group %s has lost its offsets; using those kept in the journal",
                self.model,
                self.group,
            )
        places |= recovered
        if unknown := [tp for tp in self.partitions if tp not in places]:
            if last_deletes := await self._last_deletes(unknown):
                raise PlaceLost(last_deletes)
            for tp, start in (await feed.beginning_offsets(unknown)).items():
                places[tp] = Place(offset=start, fresh_at=time.time())
        return places, [tp for tp, place in recovered.items() if await _is_remade(feed, tp, place)]

    async def are_committed(self) -> bool:
        committed = await committed_offsets(self.admin, self.group, self.partitions)
        return len(committed) == len(self.partitions)

    async def keep(self, producer: Any, places: Mapping[TopicPartition, Place]) -> None:
        data = msgspec.json.encode({tp.partition: place for tp, place in places.items()})
        await producer.send_and_wait(self.cluster.topics.journal, data, self._key, self.home)

    @property
    def _key(self) -> bytes:
        """Under "*", not the model's name. Existing journals have this key, so it cannot change."""
        return journal_key(b"feed", suffix=f"{self.model}/{self.partitions[0].topic}".encode())

    async def _kept(self) -> dict[TopicPartition, Place]:
        key, data = self._key, None
        # The copy is in no transaction, and must not be hidden by one that is still open.
        async for record in self._read(self.cluster.topics.journal, "read_uncommitted", self.home):
            if record.key == key:
                data = record.value
        kept = msgspec.json.decode(data or b"{}", type=dict[int, Place])
        return {tp: kept[tp.partition] for tp in self.partitions if tp.partition in kept}

    async def _last_deletes(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
        """Receipts are kept for good, and name their place in the feed."""
        topic, found = partitions[0].topic, dict[int, tuple[str, int]]()
        request = re.compile(re.escape(request_prefix(topic)) + r"([0-9]+)/([0-9]+)")
        async for record in self._read(self.cluster.topics.receipts, "read_committed", *self.homes):
            ours = record.key and whole(record.key.decode(errors="replace")) == self.model
            output = decode_output(record.value) if ours else None
            if isinstance(output, Receipt) and (place := request.fullmatch(output.request)):
                # The latest is not always the highest: in a new topic, offsets start again.
                partition, delete = int(place[1]), (output.received_at, int(place[2]))
                found[partition] = max(delete, found.get(partition, delete))
        return {tp: found[tp.partition][1] for tp in partitions if tp.partition in found}

    async def _read(self, topic: str, isolation_level: str, *numbers: int) -> AsyncIterator[Any]:
        tps = [TopicPartition(topic, number) for number in set(numbers)]
        async with self.cluster.consumer(*tps, isolation_level=isolation_level) as consumer:
            async for records in read_until(consumer, await consumer.end_offsets(tps)):
                for record in records:
                    yield record


async def tombstones_kept(admin: Any, topic: str) -> float:
    """In seconds. A topic whose settings we may not read is taken to be compacted."""
    error, settings = await settings_of(admin, ConfigResourceType.TOPIC, topic)
    if error and error != TopicAuthorizationFailedError.errno:
        raise for_code(error)(f"no settings of {topic}")
    kept = float(settings.get("delete.retention.ms") or _KEPT_BY_DEFAULT * 1000) / 1000
    compacted = "compact" in (settings.get("cleanup.policy") or "compact")
    return kept if kept >= 0 and compacted else math.inf


def read_place(offset: int, metadata: str) -> Place:
    with suppress(msgspec.DecodeError):
        return msgspec.structs.replace(msgspec.json.decode(metadata, type=Place), offset=offset)
    # The first release wrote only the floor, and a reset writes nothing.
    floor = int(metadata) if metadata.isdecimal() else 0
    return Place(offset=offset, floor=floor, newest=time.time())


async def way_on(
    feed: Any, tp: TopicPartition, place: Place, patience: float
) -> tuple[int, str | None]:
    """Where to go on from a place that seems not to be in the topic and, if elsewhere, why.

    A deposed leader has a shorter log, so a place past the end is given `patience` to come true.
    """
    deadline = time.monotonic() + patience
    while True:
        start, end = (await feed.beginning_offsets([tp]))[tp], (await feed.end_offsets([tp]))[tp]
        if place.offset < start:
            return start, _EXPIRED
        if await _is_remade(feed, tp, place):
            return start, _REMADE
        if place.offset <= end:
            return place.offset, None
        if time.monotonic() > deadline:
            unread = (await feed.offsets_for_times({tp: int(place.newest * 1000) + 1}))[tp]
            return unread.offset if unread else end, _CUT
        await asyncio.sleep(0.5)


async def _is_remade(feed: Any, tp: TopicPartition, place: Place) -> bool:
    """Deleting a topic deletes the group's offsets too, and ours mean nothing in a new one."""
    first = (await feed.offsets_for_times({tp: 0}))[tp]
    return bool(first and first.offset < place.offset and first.timestamp / 1000 > place.newest)
