"""xlsx workbooks: the sheet that has the expected columns, one row at a time."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import IO, Any

from openpyxl.reader.excel import ExcelReader

from unlearnd.client.files.archives import WorkbookArchive
from unlearnd.client.files.layout import TOP, count_named, find_table, top_rows
from unlearnd.client.files.merges import find_merges, mark_merges
from unlearnd.client.files.options import FileError, ReadOptions
from unlearnd.client.files.sheet import sheet_rows, sheet_xml
from unlearnd.client.files.table import Grid, Line

_SHEET_ROWS = 1_048_576  # Excel's most. Some programs write more, but none leaves as many empty.


def read_workbook(file: IO[bytes], options: ReadOptions, expect: Sequence[str]) -> Grid:
    # The warnings are about the look of the cells.
    with _as_workbook(), warnings.catch_warnings(action="ignore"):
        reader = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
        reader.archive = WorkbookArchive(file)
        reader.read()
    workbook = reader.wb
    sheets = {sheet.title: sheet for sheet in workbook.worksheets}
    title = options.sheet or _choose_sheet(sheets, () if options.columns else expect)
    if title not in sheets:
        raise FileError(f"it has no sheet {title!r}, only {', '.join(map(repr, sheets))}")
    grid = find_table(_sheet_lines(sheets[title]), options.columns, expect, ragged=True)
    with _as_workbook():
        merges = list(find_merges(sheet_xml(sheets[title])))
    if merges:  # only now, so that a merged title or an empty row stays what it is
        grid.lines = mark_merges(grid.lines, merges)
    grid.local = True  # numbers that are stored as text were typed by hand
    if len(sheets) > 1:
        grid.notes.insert(0, f"Read the sheet {title!r}.")
    return grid


def _choose_sheet(sheets: dict[str, Any], expect: Sequence[str]) -> str:
    """The one visible sheet that has the most of the expected columns."""
    visible = [title for title, sheet in sheets.items() if sheet.sheet_state == "visible"]
    ranks = {title: _rank(sheets[title], expect) for title in visible}
    best = [title for title, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) != 1:
        raise FileError(f"choose a sheet with --sheet: {', '.join(map(repr, best or sheets))}")
    return best[0]


def _rank(sheet: Any, expect: Sequence[str]) -> int:
    top = top_rows(_sheet_lines(sheet, TOP))
    return max((count_named(line.cells, expect) for line in top if any(line.cells)), default=-1)


def _sheet_lines(sheet: Any, last: int | None = None) -> Iterator[Line]:
    filled = 0
    with _as_workbook():
        for line in takewhile(lambda line: not last or line.number <= last, sheet_rows(sheet)):
            filled += (is_filled := line.cells.count(None) < len(line.cells))
            if line.number - filled > _SHEET_ROWS:
                raise FileError(
                    f"it has a row past a sheet's last, which is {_SHEET_ROWS:,}; export it again"
                )
            if is_filled:
                yield line


@contextmanager
def _as_workbook() -> Iterator[None]:
    try:
        yield
    except FileError:
        raise
    except Exception:  # openpyxl passes on whatever its zip and XML readers raise
        raise FileError(
            "it is not a readable xlsx workbook; if it is a zip archive, unpack it"
        ) from None
