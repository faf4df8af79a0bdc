"""What the short way makes of plain events. A place is an event's index among those read."""

from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, pairwise
from typing import Any, NamedTuple

import msgspec

from unlearnd.schemas.events import Delete


class PlainAdds(NamedTuple):
    """Good adds to one model, as columns. No earlier plain event has the id of any of them."""

    model: str
    places: Sequence[int]  # rising
    ids: Sequence[bytes]
    subjects: Sequence[bytes | None]
    stored: Sequence[bytes]
    tags: Sequence[bytes]
    examples: Sequence[Any]

    def only(self, chosen: list[bool]) -> "PlainAdds":
        return PlainAdds(self.model, *chosen_rows(chosen, *self[1:]))

    def split_at(self, barriers: Iterable[int]) -> Iterator["PlainAdds"]:
        """Into runs that have none of these places within them."""
        cuts = (bisect(self.places, barrier) for barrier in barriers)
        for start, stop in pairwise(sorted({0, *cuts, len(self.places)})):
            columns: list[Any] = [column[start:stop] for column in self[1:]]
            yield PlainAdds(self.model, *columns)


class PlainDelete(msgspec.Struct, gc=False):
    model: str
    places: tuple[int]
    event: Delete
    id: bytes


class UnchangedRow(msgspec.Struct, gc=False):
    """A sync's row that equalled its record when it was read."""

    model: str
    places: tuple[int]
    run: str
    id: bytes
    subject: bytes | None
    tag: bytes


class Deletes(NamedTuple):
    """Plain deletes from one model, between which nothing else takes its turn."""

    model: str
    each: list[tuple[Delete, bytes, float]]  # with its id's hash, and its message's time


Plain = PlainAdds | PlainDelete | UnchangedRow  # as read
Taken = PlainAdds | Deletes | UnchangedRow  # as applied


def chosen_rows(chosen: list[bool], *columns: Sequence[Any]) -> Sequence[Sequence[Any]]:
    return columns if all(chosen) else [list(compress(column, chosen)) for column in columns]
