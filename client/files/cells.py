"""Reads one cell, forgivingly. A cell is text, or whatever a typed format held."""

import math
import re
import unicodedata
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from dateutil import parser as dates

from unlearnd.schemas.features import Class
from unlearnd.schemas.keys import EXACT_FLOATS

_MISSING = {"", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n"}
_NO_QUANTITY = {"none", "-", "–", "—", "."}  # these may be real categories


def _number_form(mark: str, other: str) -> tuple[re.Pattern[str], dict[int, str | None]]:
    """What a number with this decimal mark looks like, and a table that makes it plain."""
    cleaner = str.maketrans({mark: ".", "−": "-"} | dict.fromkeys(other + " '’\xa0\u202f$€£¥₹"))
    mark, other = re.escape(mark), re.escape(other)
    whole = rf"\d+|(?!0)\d{{1,3}}(?:[{other} '’\xa0\u202f]\d{{3}})+|\d\d?(?:{other}\d\d)+,\d{{3}}"
    digits = rf"(?:(?:{whole})(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?"
    pattern = rf"(?:[$€£¥₹]\s?[-+−]?|[-+−]?(?:[$€£¥₹]\s?)?){digits}(?:\s?[$€£¥₹])?"
    return re.compile(pattern), cleaner


_NUMBERS = {"point": _number_form(".", ","), "comma": _number_form(",", ".")}

# dateutil finds a date in almost anything, so it sees only text that spells out a whole one.
_DAY, _MONTH = r"\d\d?(?:st|nd|rd|th)?", r"[a-z]{3,9}\.?"
_DATE = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)[-/.] ?\d{{4}}"
    rf"|\d{{4}}[-/.]\d\d?[-/.]\d\d?|{_DAY}\.?[- ]{_MONTH},?[- ]\d{{4}}|{_MONTH} {_DAY},? \d{{4}})"
    r"(?:,?[ t]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[-+]\d\d:?\d\d))?)?",
    re.IGNORECASE,
)


def fold(text: str) -> str:
    """What is left of a name or a category without its case, spacing and form of accents."""
    return " ".join(unicodedata.normalize("NFKC", text.lstrip("\ufeff")).casefold().split())


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_few_digits(cell: Any) -> bool:
    """Such a text means the same in every notation, and no float or spreadsheet has cut it."""
    return type(cell) is str and len(cell) < 16 and cell.isascii() and cell.isdigit()


def is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.strip().lower() in _MISSING
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def is_missing_quantity(cell: Any) -> bool:
    return is_missing(cell) or (isinstance(cell, str) and cell.strip().lower() in _NO_QUANTITY)


def parse_number(cell: Any, decimal: str) -> float | None:
    """The cell's finite value if decimals follow a "point" or a "comma"; None if it has none."""
    if isinstance(cell, str):
        pattern, cleaner = _NUMBERS[decimal]
        if not pattern.fullmatch(cell := cell.strip()):
            return None
        cell = cell.translate(cleaner)
    elif isinstance(cell, bool) or not isinstance(cell, int | float | Decimal):
        return None
    try:
        number = float(cell)
    except (ValueError, OverflowError):
        return None
    if not math.isfinite(number):
        return None
    return int(number) if number.is_integer() and abs(number) < EXACT_FLOATS else number


def parse_date(cell: Any, order: str) -> str | None:
    """The cell in ISO 8601 if 01/02/2024 is in the order "dmy" or "mdy"; None if it is no date."""
    if isinstance(cell, str):
        cell = _parse_moment(cell.strip(), order)
    if not isinstance(cell, date):
        return None
    return cell.isoformat().removesuffix("T00:00:00")


def _parse_moment(text: str, order: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        match = _DATE.fullmatch(text)
    if not match:
        return None
    day = match["first" if order == "dmy" else "second"]
    try:
        moment: datetime = dates.parse(text, dayfirst=bool(day) and order == "dmy")
        moment.utcoffset()  # raises for an impossible zone
    except (ValueError, OverflowError):
        return None
    # dateutil swaps the day and the month when the order that it was given is impossible.
    return moment if not day or moment.day == int(day) else None


def parse_text(cell: Any) -> str | None:
    """The cell as text, as a CSV file would hold it; None for a list, an object or bytes."""
    if isinstance(cell, list | dict | bytes):
        return None
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < EXACT_FLOATS:
        return str(int(cell))
    text = parse_date(cell, "") if isinstance(cell, date) else str(cell)
    # JSON can hold half of a surrogate pair, which no encoder would take.
    return unicodedata.normalize("NFC", text or "").strip().encode(errors="replace").decode()


def category_key(value: Class) -> str:
    """Equal for the spellings of one category: "Yes" and "yes.", or 1 and "1.0"."""
    text = fold(parse_text(value) or "")
    return drop_point_zero(text.removesuffix(".") or text)


def drop_point_zero(text: str) -> str:
    """pandas saves a column of integers as 12.0 once any of them is missing."""
    match = re.fullmatch(r"(-?\d+)\.0+", text)
    return match[1] if match else text
