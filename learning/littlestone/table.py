"""Reads a user's rule table, a CSV file with a column for each point and a row for each rule.

plan,      free, free, paid, paid      a header row for each feature
age,       18,   65,   18,   65        a number or a date starts a band
seniors,   -1,   1,    -1,   1         a rule's name, then what it predicts at each point
"""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date
from itertools import dropwhile

import numpy as np

from unlearnd.learning.encoding.values import Categories, read_date
from unlearnd.learning.littlestone.domains import Bins, Choices, Combinations, Domain, unreadable
from unlearnd.learning.littlestone.hypotheses import Labels, distinct_rows, require_size
from unlearnd.schemas.errors import ConfigError
from unlearnd.schemas.features import Class, Feature

MAX_POINTS = 4096
_LONGEST_NAME = 200

_Row = tuple[int, list[str]]  # a line number and its cells


def read_table(
    text: str, features: Sequence[Feature], classes: Sequence[Class]
) -> tuple[Domain, Labels, list[str]]:
    """The table's points, its distinct rules as a matrix, and their names."""
    rows = _rows(text)
    headers, rules = rows[: len(features)], rows[len(features) :]
    if not rules:
        raise ConfigError("it needs a header row for each feature, then a row for each rule")
    domain = _domain(headers, features)
    for line, (name, *entries) in rules:
        if len(entries) != domain.size:
            raise ConfigError(f"line {line} has {len(entries)} entries for {domain.size} points")
        if not 0 < len(name) <= _LONGEST_NAME:
            raise ConfigError(f"line {line} needs a name of 1 to {_LONGEST_NAME} characters")
    matrix = _matrix(rules, classes)
    kept = distinct_rows(matrix)
    return domain, matrix[kept], [rules[row][1][0] for row in kept]


def _rows(text: str) -> list[_Row]:
    """The rows that hold something, from the first that is more than a title."""
    delimiter = max(",;\t|", key=text.count)
    require_size(text.count(delimiter), "its cells")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append((reader.line_num, cells))
    except csv.Error as error:
        raise ConfigError(f"line {reader.line_num} is not CSV: {error}") from None
    return list(dropwhile(lambda row: len(row[1]) == 1, rows))


def _domain(headers: Sequence[_Row], features: Sequence[Feature]) -> Domain:
    unused = list(features)
    first_line, points = headers[0][0], len(headers[0][1]) - 1
    if points > MAX_POINTS:
        raise ConfigError(f"it has {points:,} points, and the limit is {MAX_POINTS:,}")
    parts, cells = [], []
    for line, (name, *values) in headers:
        # A lone feature's header needs no name, so its corner may say "rule" or nothing.
        place = _match([name], [feature.name for feature in unused]).get(name)
        if place is None and (len(features) > 1 or _is_point(name, features[0])):
            wanted = " or ".join(repr(feature.name) for feature in unused)
            raise ConfigError(f"line {line} must be a header that starts {wanted}, not {name!r}")
        if len(values) != points:
            raise ConfigError(f"line {line} has {len(values)} values for {points} points")
        part, own = _header(unused.pop(place or 0), values, line)
        parts.append(part)
        cells.append(own)
    listed = list(zip(*cells, strict=True))
    for column, point in enumerate(listed):
        if (first := listed.index(point)) < column:
            raise ConfigError(
                f"columns {first + 2} and {column + 2} of the header on line {first_line} are the "
                "same point; each needs a value of its own"
            )
    return Combinations(parts, listed)


def _is_point(corner: str, feature: Feature) -> bool:
    """A point in the corner shows that the table lacks its column of names."""
    with suppress(ConfigError):
        return bool(_header(feature, [corner], 0))
    return False


def _header(feature: Feature, values: Sequence[str], line: int) -> tuple[Domain, list[int]]:
    """One feature's cells, and the cell of each column."""
    if feature.categories:
        places = _match(values, feature.categories)
        for value in values:
            if value not in places:
                raise ConfigError(
                    f"line {line}: {value!r} is not a category of {feature.name!r} in the config"
                )
        return Choices(feature), [places[value] for value in values]
    if feature.kind not in ("range", "knots", "dates"):
        raise unreadable(feature)
    starts = [_band_start(feature, value, line) for value in values]
    edges = sorted(set(starts))
    return Bins(feature, edges), np.searchsorted(edges, starts).tolist()


def _band_start(feature: Feature, value: str, line: int) -> float:
    with suppress(ValueError):
        start = read_date("", date.fromisoformat(value)) if feature.dates else _number(value)
        if math.isfinite(start):
            return start
    kind = "a date like 2024-01-31" if feature.dates else "a number like 1234.5"
    raise ConfigError(f"line {line}: a band of {feature.name!r} starts at {kind}, not {value!r}")


def _matrix(rules: Sequence[_Row], classes: Sequence[Class]) -> Labels:
    """Entries are the label's own classes, or else −1 and 1, or else 0 and 1."""
    spellings = {entry for _, cells in rules for entry in cells[1:]}
    meanings = max((_match(spellings, pair) for pair in (classes, (-1, 1), (0, 1))), key=len)
    for line, cells in rules:
        if unknown := [entry for entry in cells[1:] if entry not in meanings]:
            raise ConfigError(
                f"line {line}: cannot read {unknown[0]!r}; write every entry as {classes[0]!r} or "
                f"{classes[1]!r}, or every entry as -1 or 1"
            )
    return np.array([[meanings[entry] for entry in cells[1:]] for _, cells in rules], dtype=bool)


def _match(cells: Iterable[str], declared: Sequence[Class]) -> dict[str, int]:
    """The place of each cell that spells a declared string, boolean or number, in any case."""
    categories = Categories("", declared)
    folded = [value.casefold() if isinstance(value, str) else None for value in declared]
    places: dict[str, int] = {}
    for cell in cells:
        for read in (str, _boolean, int, _number):
            with suppress(ValueError):
                if (place := categories.read(read(cell))) != categories.other:
                    places.setdefault(cell, place)
        if cell not in places and folded.count(cell.casefold()) == 1:
            places[cell] = folded.index(cell.casefold())
    return places


def _boolean(cell: str) -> bool:
    return bool(("false", "true").index(cell.lower()))


def _number(cell: str) -> float:
    return float(cell.replace("−", "-"))
