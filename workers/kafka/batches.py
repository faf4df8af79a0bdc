"""Turns the records of a fetch from the events topic into batches of messages for a shard."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby, islice
from operator import attrgetter
from typing import Any

import msgspec

from unlearnd.engine.journal import Route
from unlearnd.engine.message import Message
from unlearnd.engine.plain_json import Decoders, plain_array
from unlearnd.schemas.events import split_message
from unlearnd.schemas.topics import FORWARDED_HEADER, ROUTE_HEADER

# A batch makes about one request of a commit, and a commit sends at least one between two batches.
BATCH_EVENTS, BATCH_BYTES = 2800, 2**20
_RUN_EVENTS, _RUN_BYTES = 100, 2**17  # small, since a batch may pass its limits by one run
_BRACES = tuple(b"{}")


def batches(records: Iterable[Any], partition: int, decoders: Decoders) -> Iterator[list[Message]]:
    """A fetch may be many times its size once decompressed, too much for one turn of the loop."""
    batch: list[Message] = []
    events = size = 0
    for message, length in _messages(records, partition, decoders):
        batch.append(message)
        events, size = events + len(message.events) + 1, size + length
        if events >= BATCH_EVENTS or size >= BATCH_BYTES:
            yield batch
            batch, events, size = [], 0, 0
    if batch:
        yield batch


def _messages(
    records: Iterable[Any], partition: int, decoders: Decoders
) -> Iterator[tuple[Message, int]]:
    """With their sizes. A run of records with one event each is joined into one message.

    A run shares one time. The broker gives the same to all the records that it appends together.
    """
    for timestamp, together in groupby(records, attrgetter("timestamp")):
        while run := list(islice(together, _RUN_EVENTS)):
            if (events := _lone_events(run)) and (size := sum(map(len, events))) <= _RUN_BYTES:
                at, offset = timestamp / 1000, run[0].offset
                yield Message(events, at, offset, partition=partition, one_each=True), size
            else:
                for record in run:
                    yield _message(record, partition, decoders), len(record.value or b"")


def _lone_events(run: Sequence[Any]) -> list[bytes] | None:
    """None unless each offset has a record with no header, which is one object and no more."""
    events = [
        value
        for record in run
        if (value := record.value) and (value[0], value[-1]) == _BRACES and not record.headers
    ]
    return events if len(events) == run[-1].offset - run[0].offset + 1 else None


def _message(record: Any, partition: int, decoders: Decoders) -> Message:
    received_at, fanned_out, route = record.timestamp / 1000, False, None
    for name, value in record.headers:
        if name == FORWARDED_HEADER:
            fanned_out = True
            with suppress(TypeError, ValueError):
                received_at = min(received_at, max(0.0, float(value)))
        elif name == ROUTE_HEADER:
            with suppress(TypeError, ValueError, msgspec.DecodeError):
                route = msgspec.json.decode(value, type=Route)
    value = record.value or b""
    events = plain_array(value, decoders) or split_message(value)
    return Message(events, received_at, record.offset, fanned_out, None, partition, route)
