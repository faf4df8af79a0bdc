"""Merged cells. A sheet lists them after its rows, so finding them takes a pass of its own."""

import re
from collections.abc import Iterator
from typing import IO, NamedTuple

from openpyxl.utils import column_index_from_string

from unlearnd.client.files.cells import is_blank
from unlearnd.client.files.marks import Doubt, Mark, Merged, marked, marks_of
from unlearnd.client.files.options import FileError
from unlearnd.client.files.table import Line

MOST_MERGES = 1_000_000

_CORNER = rb"\$?([A-Z]{1,3})\$?([0-9]{1,10})"
_MERGE = re.compile(rb"""mergeCell\s{1,99}ref\s?=\s?["']%b:%b["']""" % (_CORNER, _CORNER))
_BLOCK = 1 << 16
_OVERLAP = 200  # longer than any match
_ELSEWHERE = Doubt("is merged with a cell of another column, or of a row not read; unmerge them")


class Merge(NamedTuple):
    """Rows count from 1, as lines do, and columns from 0."""

    top: int
    bottom: int
    left: int
    right: int


def find_merges(xml: IO[bytes]) -> set[Merge]:
    """A search of the bytes, since parsing the rows twice would take far longer."""
    merges, block = set(), b""
    with xml:
        while more := xml.read(_BLOCK):
            block = block[-_OVERLAP:] + more
            for left, top, right, bottom in _MERGE.findall(block):
                merges.add(Merge(int(top), int(bottom), _place(left), _place(right)))
            if len(merges) > MOST_MERGES:
                raise FileError(f"it has over {MOST_MERGES:,} merged ranges; unmerge them")
    return merges


def mark_merges(lines: Iterator[Line], merges: list[Merge]) -> Iterator[Line]:
    """Mark the empty cells that a merge covers. It uses up `merges`."""
    merges.sort(reverse=True)
    covered: dict[int, tuple[int, Mark | None]] = {}  # by column: down to which row, and its mark
    for line in lines:
        covered = {place: cover for place, cover in covered.items() if cover[0] >= line.number}
        while merges and merges[-1].top <= line.number and not line.problem:
            if (merge := merges.pop()).bottom >= line.number:
                _cover(covered, merge, line)
        marks = {
            place: mark
            for place, (_, mark) in covered.items()
            if mark and not line.problem and is_blank(line.cells[place])
        }
        yield line._replace(cells=marked(line.cells, marks))


def _cover(covered: dict[int, tuple[int, Mark | None]], merge: Merge, line: Line) -> None:
    below: Mark | None = _ELSEWHERE
    beside = below
    if merge.top == line.number and merge.left < len(line.cells):
        cell, mark = line.cells[merge.left], marks_of(line.cells).get(merge.left)
        below = Merged(cell, mark)
        if is_blank(cell) and not mark:
            below = beside = None
    for place in range(merge.left, min(merge.right + 1, len(line.cells))):
        if place in covered:
            raise FileError(f"its merged cells overlap in row {line.number}; unmerge them")
        covered[place] = merge.bottom, below if place == merge.left else beside


def _place(letters: bytes) -> int:
    return column_index_from_string(letters.decode()) - 1
