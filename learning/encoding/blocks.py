"""How each kind of feature becomes a block of the row, of norm at most `scale`.

The release's `format` fixes all of this; docs/encoding.md is its specification.
"""

import math
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np

from unlearnd.learning.encoding.values import Categories, centre, read_date, read_number, signed_log
from unlearnd.schemas.errors import RecordError
from unlearnd.schemas.features import Feature, Kind

# Appends a value's entries, in rising order of column, to the row's columns and values.
Writer = Callable[[Any, list[int], list[float]], None]

# A run of letters and digits, or any other visible character. Kana and Han are written without
# spaces, so each of their characters stands alone.
_TOKEN = re.compile(r"[^\W\u3040-\u30ff\u3400-\u9fff]+|\S")


@dataclass(frozen=True)
class Block:
    """The columns of the row that one feature fills."""

    name: str
    kind: Kind
    slice: slice
    scale: float  # the most that the block's norm can be


def block_width(feature: Feature) -> int:
    if feature.categories is not None:
        return len(feature.categories) + 1
    return len(feature.knots or ()) or feature.text or feature.vector or 1


def block_writer(feature: Feature, start: int, scale: float) -> Writer:
    name = feature.name
    if feature.range and feature.scale == "log":
        return _interval(name, _read_log, feature.range, start, scale)
    if feature.range:
        return _linear(name, *feature.range, start, scale)
    if feature.dates:
        return _interval(name, read_date, feature.dates, start, scale)
    if feature.knots:
        return _knots(name, feature.knots, start, scale)
    if feature.text:
        return _text(name, feature.text, start, scale)
    if feature.vector:
        return _vector(name, feature.vector, start, scale)
    return _one_hot(Categories(name, feature.categories or ()), start, scale)


def _read_log(name: str, value: Any) -> float:
    return signed_log(read_number(name, value))


def _interval(
    name: str, read: Callable[[str, Any], float], ends: tuple[Any, Any], start: int, scale: float
) -> Writer:
    low, high = (read(name, end) for end in ends)

    def write(value: Any, columns: list[int], values: list[float]) -> None:
        columns.append(start)
        values.append(scale * centre(read(name, value), low, high))

    return write


def _linear(name: str, low: float, high: float, start: int, scale: float) -> Writer:
    general, span = _interval(name, read_number, (low, high), start, scale), high - low

    def write(value: Any, columns: list[int], values: list[float]) -> None:
        # A plain number inside its range is the usual case, and worth writing without a call.
        if (type(value) is int or type(value) is float) and low < value < high:
            columns.append(start)
            values.append(scale * ((value - low) / span * 2 - 1))
        else:
            general(value, columns, values)

    return write


def _knots(name: str, knots: tuple[float, ...], start: int, scale: float) -> Writer:
    def write(value: Any, columns: list[int], values: list[float]) -> None:
        number = read_number(name, value)
        above = bisect_right(knots, number)
        if 0 < above < len(knots):
            below = knots[above - 1]
            share = (number - below) / (knots[above] - below)
            columns += (start + above - 1, start + above)
            values += (scale * (1 - share), scale * share)
        else:
            columns.append(start + above - 1 if above else start)
            values.append(scale)

    return write


def _one_hot(categories: Categories, start: int, scale: float) -> Writer:
    known = {key: start + place for key, place in categories.places.items()}

    def write(value: Any, columns: list[int], values: list[float]) -> None:
        # A declared string is the usual case, and worth finding without a call.
        column = known.get(value) if type(value) is str else None
        columns.append(start + categories.read(value) if column is None else column)
        values.append(scale)

    return write


def _text(name: str, width: int, start: int, scale: float) -> Writer:
    def write(value: Any, columns: list[int], values: list[float]) -> None:
        if not isinstance(value, str):
            raise RecordError(name, "must be a string")
        tokens = set(_TOKEN.findall(unicodedata.normalize("NFKC", value).lower()))
        if slots := {start + crc32(token.encode(errors="replace")) % width for token in tokens}:
            columns += sorted(slots)
            values += [scale / math.sqrt(len(slots))] * len(slots)

    return write


def _vector(name: str, width: int, start: int, scale: float) -> Writer:
    def write(value: Any, columns: list[int], values: list[float]) -> None:
        if isinstance(value, np.ndarray):
            value = value.tolist()
        if not isinstance(value, list | tuple) or len(value) != width:
            raise RecordError(name, f"must be a list of {width} numbers")
        try:
            if not set(map(type, value)) <= {int, float}:
                value = [read_number(name, item) for item in value]
            vector = np.asarray_chkfinite(value, dtype=np.float64)
        except (ValueError, OverflowError):
            raise RecordError(name, "must hold only finite numbers") from None
        if len(filled := vector.nonzero()[0]):
            # Dividing by the largest entry first keeps the squares from overflowing or vanishing.
            entries = vector[filled] / np.abs(vector).max()
            columns += (start + filled).tolist()
            values += (entries * (scale / math.sqrt(np.square(entries).sum()))).tolist()

    return write
