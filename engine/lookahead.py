"""Decodes events a stretch ahead of their turn, so that each model reads its records together."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from heapq import heappop, heappush
from itertools import accumulate, chain

from unlearnd.engine.journal import Route
from unlearnd.engine.message import Message
from unlearnd.engine.model import Model
from unlearnd.engine.plain import PlainReader, read_plain
from unlearnd.engine.plain_rows import NewRecords, Plain
from unlearnd.engine.records import Incoming
from unlearnd.schemas.events import MAX_MESSAGE_EVENTS, Add, BadEvent, Event, SyncRow, decode_event

_STRETCH_BYTES, _STRETCH_EVENTS = 1_000_000, 2500  # at most; decoded, they take far more memory
_ROWS = Add, SyncRow

Decoded = tuple[Event | BadEvent, Incoming | None]  # with its record, if that is for a model here
Holder = Callable[[Add | SyncRow, Route | None], Model | None]


def look_ahead(
    messages: Sequence[Message],
    direct: Sequence[bool],
    readers: Mapping[str, PlainReader],
    holder_of: Holder,
    take_plain: Callable[[Plain, Message], bool],
) -> Iterator[tuple[int, int, Decoded]]:
    """Offer what is plain in the `direct` messages to `take_plain`, and yield all that is left.

    An event is yielded with its message's number and its index there.
    """
    # A message with too many events stands as one bad event.
    lists = [m.events if len(m.events) <= MAX_MESSAGE_EVENTS else [b""] for m in messages]
    encoded = [data for events in lists for data in events]
    numbers = [number for number, events in enumerate(lists) for _ in events]
    starts = list(accumulate(map(len, lists), initial=0))

    def decode(places: Sequence[int]) -> dict[int, Decoded]:
        routed = [(encoded[place], messages[numbers[place]].route) for place in places]
        return dict(zip(places, _decode_all(routed, holder_of), strict=True))

    for stretch in _stretches(encoded):
        candidates = {place: encoded[place] for place in stretch if direct[numbers[place]]}
        plain, others = _turns(read_plain(candidates, readers), stretch)
        general = decode(others)
        queue = sorted([*plain, *general])  # a heap of the places that have yet to take their turn
        while queue:
            number = numbers[place := heappop(queue)]
            if place in general:
                yield number, place - starts[number], general.pop(place)
            elif take_plain(item := plain.pop(place), messages[number]):
                continue
            elif isinstance(item, NewRecords) and len(item.places) > 1:
                for half in item.halves():  # so that one suppressed add slows few others
                    plain[half.places[0]] = half
                    heappush(queue, half.places[0])
            else:
                yield number, place - starts[number], decode([place])[place]


def _turns(read: list[Plain], stretch: range) -> tuple[dict[int, Plain], list[int]]:
    """What is plain, by the place at which it is applied, and the places of all else.

    A run of adds is applied at the place of its first. Only plain events with other ids, or for
    other models, can stand between them, and those come out the same after the adds as before.
    """
    others = sorted(set(stretch).difference(*(plain.places for plain in read)))
    runs = (plain.between(others) if isinstance(plain, NewRecords) else [plain] for plain in read)
    return {plain.places[0]: plain for plain in chain.from_iterable(runs)}, others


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


def _stretches(encoded: list[bytes]) -> Iterator[range]:
    ends, start = list(accumulate(map(len, encoded))), 0
    while start < len(ends):
        stop = min(bisect_right(ends, ends[start] + _STRETCH_BYTES), start + _STRETCH_EVENTS)
        yield range(start, stop)
        start = stop
