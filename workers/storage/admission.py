"""Which events the disk has room for. Adds are refused long before deletions."""

import logging
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from unlearnd.engine.plain_json import PlainArray
from unlearnd.schemas.errors import StorageError
from unlearnd.schemas.events import (
    MAX_SYNC_DELETES,
    Add,
    BadEvent,
    Delete,
    Drop,
    Forget,
    Publish,
    decode_event,
)
from unlearnd.workers.storage.room import COMMIT, Room, Space

log = logging.getLogger("unlearnd")

_RECORD_BYTES = 100  # its key, and its subject's hash
_RECEIPT_BYTES = 2000  # with its mark and its indexes


class Admission:
    def __init__(self, room: Room) -> None:
        self._room = room
        self._promised = 0  # to requests that are not yet committed
        self._refusing = False

    @asynccontextmanager
    async def of(self, events: Sequence[bytes]) -> AsyncIterator[str | None]:
        """Holds room for a request. Yields why its adds are refused, or refuses all of it."""
        if lacking := self._room.waiting.get(COMMIT):
            raise StorageError(f"no event was applied: {self._room.advice(lacking)}")
        size, adds, receipts = _measure(events)
        growth = size + adds * _RECORD_BYTES + receipts * _RECEIPT_BYTES
        self._promised += growth
        try:
            space = await self._room.make(promised := self._promised)
            if lacking := space.lacking(promised):
                yield self._refuse_adds(events, space, self._room.advice(lacking))
            else:
                if self._refusing and adds:
                    self._refusing = False
                    log.info("adds are accepted again")
                yield None
        finally:
            self._promised -= growth

    def _refuse_adds(self, events: Sequence[bytes], space: Space, reason: str) -> str:
        kinds = Counter(map(_kind, events))
        if kinds[Add] and not self._refusing:
            self._refusing = True
            log.warning("adds are refused: %s", reason)
        # A rejection takes more room than most records, so they are not made in vain.
        if not kinds.keys() & {Delete, Forget, Drop} and kinds.keys() - {Publish}:
            raise StorageError(f"no event was applied: {reason}")
        others = len(events) - kinds[Add]
        pages = space.rewrite if kinds[Drop] else space.pages_of(others)
        if (lacking := pages + 2 * others * _RECEIPT_BYTES - space.free) > 0:
            raise StorageError(f"no event was applied: {self._room.advice(lacking)}")
        return reason


def _measure(events: Sequence[bytes]) -> tuple[int, int, int]:
    """Their bytes, and about how many records and receipts they make."""
    if isinstance(events, PlainArray):
        deletes = len(events.deletes)
        return events.size, len(events) - deletes, deletes
    # Near enough, with no decoding. On bytes, `find` is quicker than `in`.
    others = [e for e in events if e.find(b'"add"') < 0 and e.find(b'"sync_row"') < 0]
    receipts = len(others) + MAX_SYNC_DELETES * b"".join(others).count(b'"step":"delete"')
    return sum(map(len, events)), len(events) - len(others), receipts


def _kind(event: bytes) -> type:
    try:
        return type(decode_event(event))
    except BadEvent:
        return BadEvent
