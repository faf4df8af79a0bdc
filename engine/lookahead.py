"""Decodes events a stretch ahead of their turn, so that each model reads its records together."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from heapq import heappop, heappush
from itertools import accumulate, chain, compress, repeat
from typing import Any

from unlearnd.engine.journal import Route
from unlearnd.engine.message import Message
from unlearnd.engine.model import Model
from unlearnd.engine.plain import PlainReader, read_plain
from unlearnd.engine.plain_events import Deletes, Plain, PlainAdds, PlainDelete, Taken
from unlearnd.engine.plain_json import PlainArray, as_bytes
from unlearnd.engine.records import Incoming
from unlearnd.schemas.events import Add, BadEvent, Event, SyncRow, decode_event

_STRETCH_BYTES, _STRETCH_EVENTS = 1_200_000, 3000  # at most; decoded, they take far more memory
_ROWS = Add, SyncRow

Decoded = tuple[Event | BadEvent, Incoming | None]  # with its record, if that is for a model here
Holder = Callable[[Add | SyncRow, Route | None], Model | None]


def look_ahead(
    messages: Sequence[Message],
    eligible: Sequence[bool],
    readers: Mapping[str, PlainReader],
    holder_of: Holder,
    take_plain: Callable[[Taken], Sequence[int]],
) -> Iterator[tuple[int, int, Decoded]]:
    """Offer what is plain to `take_plain` in its turn, and yield every other event.

    Each comes with its message's number and its index there. Only messages that are `eligible`
    may hold plain events. `take_plain` returns the places of those that it leaves.
    """
    listed, sizes, lengths = _contents(messages)
    starts = list(accumulate(lengths, initial=0))
    chosen = list(chain.from_iterable(map(repeat, eligible, lengths)))
    if len(listed) == 1:  # a lone event gains nothing from work by column
        readers = {}

    def number_of(place: int) -> int:
        return bisect_right(starts, place) - 1

    def decode(places: Sequence[int]) -> dict[int, Decoded]:
        routed = [(as_bytes(listed[place]), messages[number_of(place)].route) for place in places]
        return dict(zip(places, _decode_all(routed, holder_of), strict=True))

    for stretch in _stretches(sizes):
        cut = slice(stretch.start, stretch.stop)
        events = compress(zip(stretch, listed[cut], strict=True), chosen[cut])
        taken, passable = read_plain(events, readers)
        general = decode(sorted(set(stretch).difference(*(plain.places for plain in taken))))
        short = _by_first_place(taken, set(general).difference(passable) if general else set())
        queue = sorted([*short, *general])  # a heap of the places that have yet to take their turn
        while queue:
            if (place := heappop(queue)) in general:
                number = number_of(place)
                yield number, place - starts[number], general[place]
            elif isinstance(plain := short[place], PlainDelete):
                run = _deletes_from(plain, queue, short)
                each = [(d.event, d.id, messages[number_of(d.places[0])].received_at) for d in run]
                take_plain(Deletes(plain.model, each))
            elif left := take_plain(plain):
                general |= decode(left)
                for refused in left:
                    heappush(queue, refused)


def _contents(messages: Iterable[Message]) -> tuple[list[Any], list[int], list[int]]:
    """All their events, decoded or not, the size of each in bytes, and each message's count."""
    listed: list[Any] = []
    sizes: list[int] = []
    lengths = []
    for message in messages:
        if type(events := message.events) is PlainArray:
            listed += events.decoded
            sizes += repeat(events.size // len(events), len(events))
        else:
            if message.oversized:  # it stands as one bad event, so that it is rejected in its turn
                events = [b""]
            listed += events
            sizes += map(len, events)
        lengths.append(len(events))
    return listed, sizes, lengths


def _by_first_place(taken: list[Plain], barriers: set[int]) -> dict[int, Plain]:
    """A run of adds is applied at the place of its first, and ends at the next barrier.

    It passes only plain events for other ids, and those do the same after it as before it.
    """
    runs = (
        plain.split_at(barriers) if isinstance(plain, PlainAdds) else [plain] for plain in taken
    )
    return {plain.places[0]: plain for plain in chain.from_iterable(runs)}


def _deletes_from(
    first: PlainDelete, queue: list[int], short: Mapping[int, Plain]
) -> Iterator[PlainDelete]:
    """With those from the same model whose turns come next. They leave the queue."""
    yield first
    while (
        queue and type(after := short.get(queue[0])) is PlainDelete and after.model == first.model
    ):
        heappop(queue)
        yield after


def _decode_all(
    encoded: Sequence[tuple[bytes, Route | None]], holder_of: Holder
) -> Iterator[Decoded]:
    """The general way."""
    events: list[Event | BadEvent] = []
    rows: dict[Model, dict[int, Add | SyncRow]] = defaultdict(dict)  # by their places in `events`
    for place, (data, route) in enumerate(encoded):
        try:
            events.append(event := decode_event(data))
        except BadEvent as error:
            events.append(error.bare())
            continue
        if isinstance(event, _ROWS) and (model := holder_of(event, route)):
            rows[model][place] = event
    records: dict[int, Incoming] = {}
    for model, own in rows.items():
        records.update(zip(own, model.read(list(own.values())), strict=True))
    return zip(events, map(records.get, range(len(events))), strict=True)


def _stretches(sizes: Iterable[int]) -> Iterator[range]:
    ends, start = list(accumulate(sizes)), 0
    while start < len(ends):
        stop = min(bisect_right(ends, ends[start] + _STRETCH_BYTES), start + _STRETCH_EVENTS)
        yield range(start, stop)
        start = stop
