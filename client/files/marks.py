"""What a file says of a cell besides its value. Only ids and subjects heed it."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Shown:
    """The cell is shown as this text."""

    text: str


@dataclass(frozen=True)
class Doubt:
    """The cell may not be what was typed. The cause goes on from the column's name."""

    cause: str


@dataclass(frozen=True)
class Merged:
    """The cell is empty because it is merged with one above it."""

    cell: Any
    mark: "Mark | None"


Mark = Shown | Doubt | Merged


class MarkedCells(list[Any]):
    """A row with marks, by column. Its `repr` stays a list's, as the ids of a pipe hash it."""

    marks: dict[int, Mark]


class Misfit(list[Any]):
    """Empty cells for a row that cannot be split as it should. Its id may be in `found`."""

    def __init__(self, found: list[Any]) -> None:
        self.found = found


def marked(cells: list[Any], marks: dict[int, Mark]) -> list[Any]:
    """The same cells, with these marks on top of any that they have."""
    if not marks:
        return cells
    row = MarkedCells(cells)
    row.marks = marks_of(cells) | marks
    return row


def marks_of(cells: list[Any]) -> dict[int, Mark]:
    return cells.marks if isinstance(cells, MarkedCells) else {}
