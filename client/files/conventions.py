"""Settles what 1,234 and 01/02/2024 mean from the other cells, and never by a guess."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from unlearnd.client.files.cells import parse_date, parse_number

# With nothing to go by, 1.234 in a comma-separated file has a decimal point, but 1,234 stays open.
PLAIN = "plain"


class BadCell(ValueError):
    """A cell cannot be read. The message goes on from the column's name."""


class AmbiguousCell(BadCell):
    """A cell has two readings, and the message names the option that picks one."""


@dataclass(frozen=True)
class Notation:
    """A kind of value that people write in two ways."""

    parse: Callable[[Any, str], Any]
    ways: tuple[str, str]
    unreadable: str
    ambiguous: str

    def fits(self, cell: Any) -> bool:
        return any(self.parse(cell, way) is not None for way in self.ways)

    def shown_by(self, cells: Iterable[str]) -> set[str]:
        """The ways that some cell must have been written in."""
        shown = set()
        for cell in cells:
            fitting = [way for way in self.ways if self.parse(cell, way) is not None]
            if len(fitting) == 1:
                shown.add(fitting[0])
        return shown

    def read(self, cell: Any, way: str | None) -> Any:
        """With no way known, a cell is read only if it can mean just one thing."""
        if way == PLAIN:
            way = None if isinstance(cell, str) and "," in cell else "point"
        if way:
            value = self.parse(cell, way)
        else:
            first, second = (self.parse(cell, way) for way in self.ways)
            value = second if first is None else first
            if second is not None and second != value:
                raise AmbiguousCell(self.ambiguous)
        if value is None:
            raise BadCell(self.unreadable)
        return value


NUMBER = Notation(
    parse_number,
    ("point", "comma"),
    "is not a plain number",
    "has a number like 1,234 or 1.234, whose mark may be for decimals or for thousands; "
    "say which is the decimal mark with --decimal point or --decimal comma",
)
DATE = Notation(
    parse_date,
    ("dmy", "mdy"),
    "is not a date like 2024-01-31; serial numbers and two-digit years are not read",
    "has a date like 01/02/2024, which may start with the day or the month; "
    "say which with --date-order dmy or --date-order mdy",
)
