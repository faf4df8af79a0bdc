"""Events as a driver hands them over, still encoded."""

from collections.abc import Sequence

import msgspec

from unlearnd.engine.journal import Route
from unlearnd.schemas.events import MAX_MESSAGE_EVENTS


class Message(msgspec.Struct, frozen=True, gc=False):
    events: Sequence[bytes]
    received_at: float
    offset: int | None = None  # None takes the next
    fanned_out: bool = False  # its sender gave every shard any `forget` in it that names no model
    no_room: str | None = None  # why its adds are refused, while the store is short of space
    partition: int | None = None  # None is the shard's own
    route: Route | None = None
    one_each: bool = False  # it stands for as many messages as it has events, from `offset` on

    @property
    def oversized(self) -> bool:
        return len(self.events) > MAX_MESSAGE_EVENTS
