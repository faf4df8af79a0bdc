"""Which events each role may send over HTTP, and whose name their receipts bear."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from unlearnd.engine.plain_json import PlainArray
from unlearnd.schemas.access import Caller, Role
from unlearnd.schemas.events import (
    Add,
    BadEvent,
    Delete,
    Drop,
    Event,
    Forget,
    Holds,
    Publish,
    Sync,
    SyncRow,
    decode_event,
    split_message,
)
from unlearnd.schemas.json_arrays import UNREADABLE
from unlearnd.workers.guards import forbidden


class _Row(msgspec.Struct, gc=False):
    op: Literal["add", "sync_row"]
    readmit: bool = False


_rows = msgspec.json.Decoder(_Row)
_ADDERS: tuple[Role, ...] = ("producer",)
_NO_EVENT = b"null"


def as_sent_by(caller: Caller, events: Sequence[bytes]) -> Sequence[bytes]:
    """The events with the caller as their `actor`. Refuses them all if one is forbidden."""
    may_add = caller.has(*_ADDERS)
    if may_add and isinstance(events, PlainArray):  # whoever may add may also delete
        for delete in events.deletes:
            delete.actor = caller.name
        return events
    return [
        data if may_add and _is_row(data) else _vetted(caller, data, index)
        for index, data in enumerate(events)
    ]


def _is_row(data: bytes) -> bool:
    """Whether it is a sync's row, or an add that does not readmit. The engine checks the rest."""
    try:
        return not _rows.decode(data).readmit
    except UNREADABLE:
        return False


def _vetted(caller: Caller, data: bytes, index: int) -> bytes:
    try:
        event = decode_event(data)  # as the engine will, so that both see the same event
    except BadEvent:
        # It will be rejected, unless a Kafka worker reads it as a message with events inside.
        return data if split_message(data) == [data] else _NO_EVENT
    what, roles = _needs(event)
    if not caller.has(*roles):
        raise forbidden(caller, f"no event was applied: event {index}, {what},", roles)
    if isinstance(event, Delete | Forget | Drop | Sync) and event.actor != caller.name:
        event.actor = caller.name
        return msgspec.json.encode(event)
    return data


def _needs(event: Event) -> tuple[str, tuple[Role, ...]]:
    """What the event is, and the roles besides admin that may send it."""
    match event:
        case Add(readmit=True):
            return "an add that readmits", ()
        case Add():
            return "an add", _ADDERS
        case Sync() | SyncRow():
            return "a sync", _ADDERS
        case Delete(resume=None):
            return "a delete", ("producer", "officer")
        case Forget(resume=None):
            return "a forget", ("officer",)
        case Holds():
            return "a look-up", ("officer",)
        case Publish(unless_private=True):  # it spends no budget
            return "the end of a load", ("producer",)
        case Publish():
            return "a publish", ()
        case Drop():
            return "a drop", ()
        case _:
            return "a reapplied receipt", ()
