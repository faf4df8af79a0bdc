"""Reads the values of a record, strictly: a string is never a number, nor `true` a 1.

Each reader takes a value that is present, and raises `RecordError` for one of the wrong kind.
"""

import math
import unicodedata
from collections.abc import Sequence
from datetime import date
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unlearnd.schemas.errors import RecordError
from unlearnd.schemas.features import Class, Label
from unlearnd.schemas.times import instant

_JSON_TYPES: dict[type, str] = {
    str: "a string",
    bool: "a boolean",  # before int, whose subclass it is
    int: "a number",
    float: "a number",
    list: "a list",
    dict: "an object",
}


def json_type(value: Any) -> str:
    """What an error calls the value's type."""
    names = (name for kind, name in _JSON_TYPES.items() if isinstance(value, kind))
    return next(names, f"a {type(value).__name__}")


def read_number(field: str, value: Any) -> float:
    kind = type(value)
    if (kind is int or kind is float) and -1e308 < value < 1e308:
        return value + 0.0  # type: ignore[no-any-return]
    if kind is bool or not isinstance(value, Real):
        raise RecordError(field, f"must be a number, not {json_type(value)}")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        raise RecordError(field, "must be a finite number; use null for a missing value")
    return number


def read_date(field: str, value: Any) -> float:
    """Days since 1970-01-01 UTC, from an ISO 8601 string or a `date` or `datetime`."""
    try:
        return instant(value.isoformat() if isinstance(value, date) else value) / 86400
    except (TypeError, ValueError):
        raise RecordError(field, 'must be an ISO 8601 date or time, like "2024-01-31"') from None


class Categories:
    """Finds a value's place among the declared ones. Any other value has the place `other`."""

    def __init__(self, field: str, declared: Sequence[Class]) -> None:
        self.other = len(declared)
        self._field = field
        self.places = {_identity(value): place for place, value in enumerate(declared)}
        self._types = sorted({json_type(value) for value in declared or ("", 0, False)})

    def read(self, value: Any) -> int:
        if type(value) is str and (place := self.places.get(value)) is not None:
            return place
        if (found := json_type(value)) not in self._types:
            raise RecordError(self._field, f"must be {' or '.join(self._types)}, not {found}")
        if isinstance(value, float):
            read_number(self._field, value)
        return self.places.get(_identity(value), self.other)


class Labels:
    """Turns a label into y, a class index or a number in [-1, 1]."""

    def __init__(self, label: Label) -> None:
        self._column = label.column
        self._range = label.range
        self._classes = Categories(label.column, label.classes or ())

    def read(self, value: Any) -> float:
        """Unlike the other readers, this takes None, and refuses it."""
        if value is None:
            raise RecordError(self._column, "is the label and is missing", "unknown_label")
        try:
            if self._range:
                return centre(read_number(self._column, value), *self._range)
            if (place := self._classes.read(value)) == self._classes.other:
                raise RecordError(self._column, "is not one of the label's classes")
        except RecordError as error:
            error.code = "unknown_label"
            raise
        return place


def centre(value: float, low: float, high: float) -> float:
    """Clip to [low, high], and map that to [-1, 1]."""
    if value <= low:
        return -1.0
    if value >= high:
        return 1.0
    return (value - low) / (high - low) * 2 - 1


def signed_log(value: float) -> float:
    """A logarithm that passes through zero, so that it suits any range."""
    return math.copysign(math.log1p(abs(value)), value)


def log_spaced(low: float, high: float, count: int) -> NDArray[np.float64]:
    """Numbers from `low` to `high` whose `signed_log` is evenly spaced."""
    logs = np.linspace(signed_log(low), signed_log(high), count)
    return np.asarray(np.sign(logs) * np.expm1(np.abs(logs)))


def class_array(label: Label) -> NDArray[Any]:
    """The label's classes. Left to itself, numpy would give them all one type."""
    classes = label.classes or ()
    return np.array(classes, object if len(set(map(type, classes))) > 1 else None)


def _identity(value: Class) -> object:
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    return (value,) if isinstance(value, bool) else value  # or True would equal 1
