"""Decides what kind of feature, or label, a column is."""

import re
from collections import Counter
from collections.abc import Callable
from datetime import date, timedelta
from typing import Any

import numpy as np

from unlearnd.client.files import FileError, Table
from unlearnd.client.files.cells import category_key, is_missing, is_missing_quantity, parse_text
from unlearnd.client.files.columns import parse_vector, quantity_reader
from unlearnd.client.files.conventions import DATE, NUMBER
from unlearnd.client.propose.column import Column, rounded_knots, rounded_range
from unlearnd.client.propose.personal import personal_data
from unlearnd.learning.encoding.values import read_date
from unlearnd.schemas.config import Loss
from unlearnd.schemas.features import Class, Feature, Label

KNOTS_FROM = 2000  # rows
MOST_CATEGORIES = 250
MOST_CLASSES = 100

_ID_NAME = re.compile(r"(^|[\W_])(?i:id|uuid|guid|ssn|e?mail|phone|mobile|iban)$|[a-z](Id|ID)$")
_CODE_NAME = re.compile(r"(?i)(^|[\W_])(zip|plz|(zip|post|postal)?code)$")
_CAPITALS = re.compile(r"[A-Z]{2,5}")
_PADDED = re.compile(r"0\d+")
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s?[^\d\s]{1,8}")
_SHORT_YEAR = re.compile(r"\d\d?[-/.](\d\d?|[A-Za-z]{3})[-/.]\d\d\b.*")


class LeftOut(Exception):
    """The column makes no feature. The message goes on from its name."""


def choose_feature(table: Table, place: int, column: Column, *, only: bool) -> Feature:
    """The `only` column besides the label is kept even if it counts the rows."""
    name = table.columns[place]
    if not column.values:
        raise LeftOut("is empty")
    if _mostly(column, lambda cell: bool(parse_vector(cell))):
        widths = Counter(map(len, column.even.read(parse_vector).values))
        return Feature(vector=widths.most_common(1)[0][0])
    if not (texts := column.read(parse_text)).values:
        raise LeftOut("holds lists or objects")
    if personal := personal_data(name, texts.even.values):
        raise LeftOut(f"holds {personal}")
    # An id that repeats may still be a person's, so only a handful of values pass as categories.
    if _ID_NAME.search(name) and len(set(texts.values)) > min(len(set(texts.owners)) / 2, 20):
        raise LeftOut("looks like an id")
    padded = sum(bool(_PADDED.fullmatch(text)) for text in set(texts.even.values))
    # Up to twelve numbers with a leading zero may be months.
    is_code = _ID_NAME.search(name) or _CODE_NAME.search(name) or padded > 12
    if not is_code and _mostly(column, NUMBER.fits):
        numbers = column.read(quantity_reader(table, place, NUMBER))
        if not only and _counts_rows(numbers):
            raise LeftOut("looks like an id")
        return _number_feature(numbers)
    if not is_code and _mostly(column, DATE.fits):
        dates = column.read(quantity_reader(table, place, DATE))
        return _date_feature(dates.read(lambda text: read_date(name, text)))
    return _word_feature(texts)


def choose_label(
    table: Table, place: int, column: Column, loss: Loss | None
) -> tuple[Label, list[str]]:
    """The label, and notes on its rare classes."""
    name = table.columns[place]
    if numeric := _mostly(column, NUMBER.fits):
        column = column.read(quantity_reader(table, place, NUMBER))
    elif loss in ("ridge", "huber"):
        raise FileError(f"--loss {loss} needs a label of numbers, which {name!r} is not")
    if len(categories := column.categories()) < 2:
        raise FileError(f"the label {name!r} needs rows with at least two different values")
    classes = [value for value, people in categories if people >= column.crowd]
    # A few strays, such as a 99 among zeros and ones, do not make two classes a quantity.
    strays = sum(people for _, people in column.even.categories()[2:])
    if loss in ("ridge", "huber") or (numeric and not loss and strays >= column.crowd):
        try:
            inner = _spread(column).values
        except LeftOut as why:
            raise FileError(f"the label {name!r} {why}") from None
        return Label(column=name, range=rounded_range(inner[0], inner[-1])), []
    if len(categories) > 2 and not 2 <= len(classes) <= MOST_CLASSES:
        raise FileError(
            f"the label {name!r} has {len(categories):,} different values that are not "
            f"{'classes' if numeric else 'numbers'}; it needs 2 to {MOST_CLASSES} common ones"
        )
    if loss == "logistic" and len(classes) > 2:
        raise FileError(f"--loss logistic needs two classes, and {name!r} has {len(classes)}")
    notes = []
    if len(classes) < 2:
        notes.append(
            f"Warning: fewer than {column.crowd} people have one of the label's classes, and every "
            "release names it. Make sure that it gives nobody away."
        )
    classes = [value for value, _ in categories[: max(len(classes), 2)]]
    if rare := len(categories) - len(classes):
        notes.append(f"The label's rarest values ({rare:,}) are left out, and so are their rows.")
    return Label(column=name, classes=_ordered(classes)), notes


def na_is_a_code(column: Column) -> bool:
    """Whether NA stands among short codes in capitals, as Namibia does, and North America."""
    others = [cell for cell in column.even.values if not is_missing(cell)]
    codes = [cell for cell in map(str.strip, map(str, others)) if _CAPITALS.fullmatch(cell)]
    return len(codes) > 0.9 * len(others) and any(len(code) == 2 for code in codes)


def _mostly(column: Column, fits: Callable[[Any], bool]) -> bool:
    """A few odd cells make bad rows; they do not change what the column is."""
    cells = column.even.values[:: len(column.even.values) // 500 + 1]
    cells = [cell for cell in cells if not is_missing_quantity(cell)]
    fitting = sum(map(fits, cells))
    return fitting > len(cells) / 2 and len(cells) - fitting <= max(len(cells) / 20, 1)


def _counts_rows(numbers: Column) -> bool:
    values = numbers.values
    different = len(set(values)) == len(values) >= 20
    if not different or not all(isinstance(value, int) for value in values):
        return False
    return bool(max(values) - min(values) < 2 * len(values) or values == sorted(values))


def _spread(numbers: Column) -> Column:
    inner = numbers.inner()
    if not inner.values or not 1e-300 < inner.values[-1] / 2 - inner.values[0] / 2 < 1e300:
        raise LeftOut("has the same value in nearly every row")
    return inner


def _number_feature(numbers: Column) -> Feature:
    inner = _spread(numbers)
    if len(even := inner.even.values) >= KNOTS_FROM:
        knots = rounded_knots(inner, min(round(len(even) ** 0.5 / 8), 20))
        if len(knots) > 2:
            return Feature(knots=knots)
    low, high = rounded_range(inner.values[0], inner.values[-1])
    # Skewed: half of the people would share a tenth of the range. Below 10, the log is nearly flat.
    skewed = np.median(even) - low < (high - low) / 10 and high > 10 and len(set(even)) > 2
    return Feature(range=(low, high), scale="log" if skewed else "linear")


def _date_feature(days: Column) -> Feature:
    inner = _spread(days).values
    first, last = (
        date(1970, 1, 1) + timedelta(days=min(max(day, -719_000), 2_932_000))  # years 1 to 9997
        for day in (inner[0], inner[-1])
    )
    if inner[-1] - inner[0] > 730:
        return Feature(dates=(date(first.year, 1, 1), date(last.year + 1, 1, 1)))
    following = (last.replace(day=1) + timedelta(days=31)).replace(day=1)
    return Feature(dates=(first.replace(day=1), following))


def _word_feature(texts: Column) -> Feature:
    categories = texts.categories()
    if len(categories) > 10 and _mostly(texts, lambda text: bool(_WITH_UNIT.fullmatch(text))):
        raise LeftOut("has units in its cells; keep just the numbers")
    if _mostly(texts, lambda text: bool(_SHORT_YEAR.fullmatch(text))):
        raise LeftOut("has dates with two-digit years; write the years in full")
    common = [pair for pair in categories[:MOST_CATEGORIES] if pair[1] >= max(texts.crowd, 2)]
    listed = {category_key(value) for value, _ in common}
    even = {category_key(value): people for value, people in texts.even.categories()}
    rare = sum(even[key] for key in even.keys() - listed) / sum(even.values())
    if rare > 0.5 and np.mean([_count_words(text) for text in texts.even.values]) >= 3:
        words = {word for text in texts.even.values for word in text.lower().split()}
        return Feature(text=1 << min(max(len(words).bit_length(), 8), 14))
    if rare > 0.9:
        raise LeftOut("looks like an id" if rare > 0.99 else "has few values that are shared")
    if len(categories) == 1:
        raise LeftOut("has only one value")
    return Feature(categories=_ordered([value for value, _ in common]))


def _count_words(text: str) -> int:
    """Kana and Han have no spaces, and about two characters to a word."""
    return len(text.split()) + len(re.findall(r"[\u3040-\u30ff\u3400-\u9fff]", text)) // 2


def _ordered(values: list[Class]) -> tuple[Class, ...]:
    """By value, since an order by count would say something of the data."""
    return tuple(sorted(values, key=lambda v: v.casefold() if isinstance(v, str) else v))
