"""Domains: how a record becomes one of a class's points, from the config alone."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from decimal import ROUND_CEILING, Decimal
from itertools import groupby, pairwise
from typing import Any, Protocol

import numpy as np

from unlearnd.learning.encoding.values import Categories, log_spaced, read_date, read_number
from unlearnd.schemas.errors import ConfigError
from unlearnd.schemas.features import Feature
from unlearnd.schemas.rules import Condition

Record = Mapping[str, Any]
Case = tuple[Condition, ...]


class Domain(Protocol):
    """Cells 0 to size − 1. The cell `size` holds all else, such as a missing value."""

    size: int

    def locate(self, record: Record) -> int: ...

    def example(self, cell: int) -> dict[str, Any]:
        """The fields of a record that falls in the cell."""

    def cases(self, cells: Sequence[int]) -> list[Case]:
        """Cases that hold in just these cells, which are rising and below `size`."""


class Bins:
    """Numbers or dates. Cell i starts at edge i; the first and last also take what lies beyond."""

    def __init__(self, feature: Feature, edges: Sequence[float]) -> None:
        self.size = len(edges)
        self._name = feature.name
        self._dates = feature.dates is not None
        self._read = read_date if self._dates else read_number
        self._edges = list(edges)

    def locate(self, record: Record) -> int:
        if (value := record.get(self._name)) is None:
            return self.size
        return bisect_right(self._edges, self._read(self._name, value), lo=1) - 1

    def example(self, cell: int) -> dict[str, Any]:
        if cell == self.size:
            return {self._name: None}
        # The last cell has no upper edge, so it borrows the width of the one before.
        edge, edges = self._edges[cell], self._edges
        end = edges[cell + 1] if cell + 1 < self.size else 2 * edge - edges[cell - 1]
        return {self._name: self._value(math.ceil(edge) if math.ceil(edge) < end else edge)}

    def cases(self, cells: Sequence[int]) -> list[Case]:
        steps = np.diff(np.isin(np.arange(self.size), cells), prepend=False, append=False)
        return [
            (Condition(feature=self._name, at_least=self._bound(start), below=self._bound(stop)),)
            for start, stop in np.flatnonzero(steps).reshape(-1, 2)
        ]

    def _bound(self, edge: int) -> float | date | None:
        return self._value(self._edges[edge]) if 0 < edge < self.size else None

    def _value(self, number: float) -> float | date:
        return date(1970, 1, 1) + timedelta(days=number) if self._dates else number


class Choices:
    """A feature's declared categories, in their order."""

    def __init__(self, feature: Feature) -> None:
        self._name = feature.name
        self._values = feature.categories or ()
        self._categories = Categories(self._name, self._values)
        self.size = len(self._values)

    def locate(self, record: Record) -> int:
        value = record.get(self._name)
        return self.size if value is None else self._categories.read(value)

    def example(self, cell: int) -> dict[str, Any]:
        return {self._name: self._values[cell] if cell < self.size else None}

    def cases(self, cells: Sequence[int]) -> list[Case]:
        values = tuple(self._values[cell] for cell in cells)
        return [(Condition(feature=self._name, one_of=values),)] if values else []


class Combinations:
    """Listed combinations of the cells of several features."""

    def __init__(self, parts: Sequence[Domain], listed: Sequence[tuple[int, ...]]) -> None:
        self.size = len(listed)
        self._parts = parts
        self._listed = [*listed, tuple(part.size for part in parts)]
        self._cells = {combination: cell for cell, combination in enumerate(listed)}

    def locate(self, record: Record) -> int:
        return self._cells.get(tuple(part.locate(record) for part in self._parts), self.size)

    def example(self, cell: int) -> dict[str, Any]:
        pairs = zip(self._parts, self._listed[cell], strict=True)
        return {name: value for part, own in pairs for name, value in part.example(own).items()}

    def cases(self, cells: Sequence[int]) -> list[Case]:
        """Combinations that differ in the last feature alone share a case."""
        *leading, last = self._parts
        cases: list[Case] = []
        for start, group in groupby(sorted(self._listed[cell] for cell in cells), lambda c: c[:-1]):
            shared = [part.cases([own])[0][0] for part, own in zip(leading, start, strict=True)]
            cases += [(*shared, *case) for case in last.cases([each[-1] for each in group])]
        return cases


def domain_of(feature: Feature, bins: int) -> Domain:
    """One feature's cells: its categories, its knots, or `bins` equal parts of its range."""
    if feature.categories:
        return Choices(feature)
    if feature.knots:
        return Bins(feature, feature.knots)
    if feature.dates:
        first, last = (read_date(feature.name, day) for day in feature.dates)
        days = np.linspace(first, last, bins, endpoint=False)
        return Bins(feature, np.unique(np.ceil(days)).tolist())
    if feature.range is None:
        raise unreadable(feature)
    low, high = feature.range
    edges = (log_spaced if feature.scale == "log" else np.linspace)(low, high, bins + 1)
    cuts = {_tidy(edge, after - edge) for edge, after in pairwise(np.unique(edges[1:]).tolist())}
    return Bins(feature, sorted({low, *cuts}))


def unreadable(feature: Feature) -> ConfigError:
    return ConfigError(
        f"a rule cannot test the feature {feature.name!r}: it needs a range, knots, dates or at "
        "least one category; remove the feature or declare it as one of those"
    )


def _tidy(edge: float, width: float) -> float:
    """Round an edge up by under 1% of its bin, so that a rule's numbers are short and exact."""
    unit = Decimal(1).scaleb(Decimal(width).adjusted() - 2)
    return float(Decimal(edge - width * 1e-9).quantize(unit, ROUND_CEILING)) + 0.0  # no −0.0
