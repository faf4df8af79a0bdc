"""One sheet's rows, with what openpyxl's own rows leave out: formulas and number formats."""

import re
from collections.abc import Iterator
from datetime import date, time, timedelta
from functools import lru_cache
from typing import IO, Any

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from unlearnd.client.files.key_numbers import SHEET_DIGITS
from unlearnd.client.files.marks import Doubt, Mark, Shown, marked
from unlearnd.client.files.number_formats import format_mark
from unlearnd.client.files.table import Line

_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_ESCAPED_SPACE = re.compile(r"_x000([9AD])_")  # how Excel stores a carriage return
_AGAIN = "format the column as text, and enter it again"
_UNSAVED = Doubt(
    "is a formula with no saved result, or with the 0 that stands in for one; open the workbook, "
    "and paste the column as values"
)
_DATE = Doubt(f"is a date or a time, as a spreadsheet makes of a code like 1-2; {_AGAIN}")
_LONG = Doubt(f"is a number of over {SHEET_DIGITS} digits, of which a sheet loses some; {_AGAIN}")


def sheet_xml(sheet: Any) -> IO[bytes]:
    xml: IO[bytes] = sheet._get_source()
    return xml


def sheet_rows(sheet: Any) -> Iterator[Line]:
    """Each row that the file holds, whatever size it records for the sheet, which may be wrong."""
    last = 0
    with sheet_xml(sheet) as xml:
        for number, found in _Parser(xml, sheet).parse():
            if number <= last:
                continue  # as openpyxl does
            last, width = number, found[-1]["column"] if found else 0
            cells: list[Any] = [None] * width
            marks = {}
            for cell in found:
                if (place := cell["column"] - 1) < width:
                    cells[place] = cell["value"]
                    if cell["mark"]:
                        marks[place] = cell["mark"]
            yield Line(number, marked(cells, marks))


class _Parser(WorkSheetParser):
    def __init__(self, xml: IO[bytes], sheet: Any) -> None:
        book = sheet.parent
        dates, durations = book._date_formats, book._timedelta_formats
        super().__init__(xml, sheet._shared_strings, True, book.epoch, dates, durations)
        self._sheet = sheet
        self._number_format = lru_cache(maxsize=1024)(self._look_up_format)

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell = super().parse_cell(element)
        cell["mark"] = self._mark(cell["value"], cell["style_id"], element)
        return cell

    def _mark(self, value: Any, style: int, element: Any) -> Mark | None:
        if (formula := element.find(FORMULA_TAG)) is not None:
            if quoted := _QUOTED.fullmatch(formula.text or ""):
                return Shown(quoted[1].replace('""', '"'))
            if value == 0 or (value is None and not _has_empty_result(element)):
                return _UNSAVED
        if type(value) in (int, float):
            if abs(value) >= 10**SHEET_DIGITS:
                return _LONG
            code = self._number_format(style)
            return format_mark(int(value), code) if code != "General" and value % 1 == 0 else None
        if isinstance(value, str) and "_x000" in value and _ESCAPED_SPACE.search(value):
            return Shown(_ESCAPED_SPACE.sub(lambda found: chr(int(found[1], 16)), value))
        return _DATE if isinstance(value, date | time | timedelta) else None

    def _look_up_format(self, style: int) -> str:
        try:
            cell = ReadOnlyCell(self._sheet, 1, 1, None, style_id=style or 0)
            return cell.number_format or "General"
        except IndexError:  # a style that the workbook does not define
            return "General"


def _has_empty_result(element: Any) -> bool:
    return element.get("t") == "str" and element.find("{*}v") is not None
