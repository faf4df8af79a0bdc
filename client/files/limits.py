"""What a file may ask of us, so that a small one cannot take all of the memory or the day."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, TypeVar

from unlearnd.client.files.options import FileError

T = TypeVar("T")

MAX_COLUMNS = 100_000
MAX_ROW_CHARACTERS = 4 << 20
LONG_ROW = 100_000  # characters or bytes
CELL_WEIGHT = 32  # about what a value takes in memory, apart from its text
_NESTING = (list, tuple, dict)


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise FileError(f"it has over {MAX_COLUMNS:,} columns; export only those that you need")


def is_inflated(unpacked: int, packed: int) -> bool:
    """Whether bytes were packed too well to be data: only endless repeats shrink that much."""
    return unpacked > (8 << 20) + 200 * packed


def weight(cells: list[Any]) -> int:
    """Roughly the bytes that a row takes in memory."""
    total = 0
    while cells:
        total += CELL_WEIGHT * len(cells) + sum(len(c) for c in cells if type(c) in (str, bytes))
        nested = (cell for cell in cells if isinstance(cell, _NESTING))
        cells = list(
            chain.from_iterable([*c, *c.values()] if isinstance(c, dict) else c for c in nested)
        )
    return total


def take(items: Iterator[T], count: int, room: int, size: Callable[[T], int]) -> list[T]:
    """The next `count` items, or fewer once they have filled the room."""
    taken = []
    for item in items:
        taken.append(item)
        if len(taken) == count or (room := room - size(item)) < 0:
            break
    return taken
