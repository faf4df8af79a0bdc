"""Tells when a compacted feed may have lost a delete before the relay read it.

Compaction leaves a hole in the offsets. So do transactions, and a consumer cannot tell the two
apart. But a tombstone stays for `delete.retention.ms` after the pass that removes its row, so a
hole is harmless while the relay is less than that behind. A place's `fresh_at` says how far behind
it is: the messages after it were written later, or else the relay only began then.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAuthorizationFailedError, for_code

from unlearnd.workers.kafka.places import Place

_KEPT_BY_DEFAULT = 86400.0


async def tombstones_kept(admin: Any, topic: str) -> float:
    """In seconds. A topic whose settings we may not read is taken to be compacted."""
    [response] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
    [(error, _, _, _, entries)] = response.resources
    if error and error != TopicAuthorizationFailedError.errno:
        raise for_code(error)(f"no settings of {topic}")
    settings = {entry[0]: entry[1] for entry in entries if entry[1]}
    kept = float(settings.get("delete.retention.ms", _KEPT_BY_DEFAULT * 1000)) / 1000
    return (
        kept if kept >= 0 and "compact" in settings.get("cleanup.policy", "compact") else math.inf
    )


@dataclass(frozen=True)
class Compaction:
    kept: float  # seconds for which a tombstone stays

    def advance(
        self, place: Place, read: Iterable[tuple[int, float]], position: int, now: float
    ) -> bool:
        """Move `place` over the offsets and timestamps that were read, up to `position`.

        Returns whether it passed a hole that may have been a delete.
        """
        missed = False
        if position > place.offset:  # the markers that we passed have timestamps too
            place.newest = max(place.newest, now)
        for offset, timestamp in read:
            written = min(timestamp, now)
            fresh_at = written if place.fresh_at is None else place.fresh_at
            missed |= offset > place.offset and now - fresh_at > self.kept
            place.offset, place.fresh_at = offset + 1, max(fresh_at, written)
            place.newest = max(place.newest, timestamp)
        if place.fresh_at is not None:
            missed |= position > place.offset and now - place.fresh_at > self.kept
        place.offset = position
        return missed
