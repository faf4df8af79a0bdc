"""Columns that repeat an earlier one's name, as a join leaves them, and whether they agree."""

from collections.abc import Iterable, Sequence
from typing import Any

from unlearnd.client.files.marks import marks_of


class Copies:
    """`alike` holds the places of each name, whatever its case or spacing."""

    def __init__(self, columns: Sequence[str], alike: Iterable[list[int]]) -> None:
        self._originals: dict[int, int] = {}  # by a copy's place
        self._differing: set[int] = set()
        self._used: set[int] = set()
        for first, *others in alike:
            spelled = {columns[first]: first}
            for place in others if columns[first] else ():
                self._originals[place] = spelled.get(columns[place], first)
                spelled.setdefault(columns[place], place)

    def use(self, copies: Sequence[int]) -> bool:
        """Whether they have matched their originals so far. If so, they must from now on."""
        if any(place in self._differing or place not in self._originals for place in copies):
            return False
        self._used.update(copies)
        return True

    def compare(self, cells: list[Any]) -> int | None:
        """Take in a row. Returns the place of a copy that is in use and differs, if any does."""
        if not self._originals:
            return None
        marks = marks_of(cells)
        differing = {
            copy
            for copy, original in self._originals.items()
            # As printed, so that NaN matches NaN and 1 does not match true.
            if repr(cells[copy]) != repr(cells[original]) or marks.get(copy) != marks.get(original)
        }
        self._differing |= differing - self._used
        return min(differing & self._used, default=None)
