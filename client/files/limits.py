"""What a file may ask of us, so that a small one cannot take all of the memory or the day."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from unlearnd.client.files.options import FileError

T = TypeVar("T")

MAX_COLUMNS = 100_000
MAX_ROW_CHARACTERS = 4 << 20
LONG_ROW = 100_000  # characters or bytes
CELL_WEIGHT = 32  # about what a value takes in memory, apart from its text


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise FileError(f"it has over {MAX_COLUMNS:,} columns; export only those that you need")


def is_inflated(unpacked: int, packed: int) -> bool:
    """Whether bytes were packed too well to be data: only endless repeats shrink that much."""
    return unpacked > (8 << 20) + 200 * packed


def take(items: Iterator[T], count: int, room: int, size: Callable[[T], int]) -> list[T]:
    """The next `count` items, or fewer once they have filled the room."""
    taken = []
    for item in items:
        taken.append(item)
        if len(taken) == count or (room := room - size(item)) < 0:
            break
    return taken
