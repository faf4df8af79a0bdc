"""Encodes one feature of many records at once, to the same bits as `blocks.py` does one by one."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unlearnd.learning.encoding.blocks import Block
from unlearnd.learning.encoding.examples import Entry
from unlearnd.learning.encoding.values import Categories, Labels, read_date, read_number, signed_log

Numbers = NDArray[np.float64]  # NaN is missing
_NUMERIC = {int, float, NoneType}

# From each record's value, or None, to the block's entries, in rising order of their places within
# it. Raises `RecordError` if any value is bad.
ColumnEncoder = Callable[[Sequence[Any]], list[Entry]]


def column_encoder(block: Block) -> ColumnEncoder | None:
    """None for text and vectors, whose time goes to the work on each value."""
    [feature] = block.features
    if feature.range:
        read = _logs if feature.scale == "log" else _numbers
        return _interval(partial(read, feature.name), feature.range, block.scale)
    if feature.dates:
        return _interval(partial(_each, read_date, feature.name), feature.dates, block.scale)
    if feature.knots:
        return partial(_knots, feature.name, np.array(feature.knots, np.float64), block.scale)
    if feature.categories is not None:
        return partial(_one_hot, Categories(feature.name, feature.categories), block.scale)
    return None


def crossed(cross: Block, first: list[Entry], second: list[Entry]) -> list[Entry]:
    width = cross.features[1].width
    return [
        Entry(a.places * width + b.places, a.values / cross.scale * b.values, a.present & b.present)
        for a in first
        for b in second
    ]


def read_labels(labels: Labels, cells: Sequence[Any]) -> Numbers:
    if set(map(type, cells)) != {str}:  # as keys of a dict, True and 1 would be one
        return np.array(list(map(labels.read, cells)), np.float64)
    distinct = {cell: labels.read(cell) for cell in set(cells)}
    return np.fromiter(map(distinct.get, cells), np.float64, len(cells))


def _each(read: Callable[[str, Any], float], name: str, cells: Sequence[Any]) -> Numbers:
    return np.array([math.nan if cell is None else read(name, cell) for cell in cells])


def _numbers(name: str, cells: Sequence[Any]) -> Numbers:
    if (types := set(map(type, cells))) <= _NUMERIC:
        try:
            # As in `read_number`, -0.0 becomes 0.0.
            numbers = np.fromiter(cells, np.float64, len(cells)) + 0.0
        except OverflowError:
            return _each(read_number, name, cells)
        missing = cells.count(None) if NoneType in types else 0
        if np.isfinite(numbers).sum() + missing == len(cells):
            return numbers
    return _each(read_number, name, cells)


def _logs(name: str, cells: Sequence[Any]) -> Numbers:
    """numpy's own logarithm may differ in the last bit."""
    distinct, places = np.unique(_numbers(name, cells), return_inverse=True)
    return np.array(list(map(signed_log, distinct.tolist())))[places]


def _interval(
    read: Callable[[Sequence[Any]], Numbers], ends: Sequence[Any], scale: float
) -> ColumnEncoder:
    low, high = read(ends)

    def encode(cells: Sequence[Any]) -> list[Entry]:
        numbers = read(cells)
        with np.errstate(all="ignore"):  # only those between the ends keep this value
            centred = (numbers - low) / (high - low) * 2 - 1
        centred[numbers >= high] = 1
        centred[numbers <= low] = -1
        return [Entry(0, scale * centred, ~np.isnan(numbers))]

    return encode


def _knots(name: str, knots: Numbers, scale: float, cells: Sequence[Any]) -> list[Entry]:
    numbers = _numbers(name, cells)
    above = knots.searchsorted(numbers, side="right")
    between = (above > 0) & (above < len(knots))
    upper = above[between]
    share = np.zeros(len(numbers))
    share[between] = (numbers[between] - knots[upper - 1]) / (knots[upper] - knots[upper - 1])
    return [
        Entry(np.maximum(above - 1, 0), scale * (1 - share), ~np.isnan(numbers)),
        Entry(above, scale * share, between),
    ]


def _one_hot(categories: Categories, scale: float, cells: Sequence[Any]) -> list[Entry]:
    # Most cells are declared strings. Those are found without a call, and no other cell equals one.
    known = {key: place for key, place in categories.places.items() if isinstance(key, str)}
    try:
        places = np.fromiter(map(known.get, cells, repeat(-1)), np.intp, len(cells))
    except TypeError:  # a list or an object
        places = np.full(len(cells), -1)
    others = np.flatnonzero(places < 0)
    places[others] = [
        -1 if cells[i] is None else categories.read(cells[i]) for i in others.tolist()
    ]
    return [Entry(places, scale, places >= 0)]
