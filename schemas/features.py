"""A model's columns, as the config declares them and a release repeats them."""

import math
from datetime import date
from itertools import pairwise
from typing import Annotated, Literal, get_args

import msgspec

Kind = Literal["range", "knots", "dates", "categories", "text", "vector"]
KINDS: tuple[Kind, ...] = get_args(Kind)

Width = Annotated[int, msgspec.Meta(ge=1)]
Class = str | int | float | bool
Cross = tuple[str, ...]  # the names of two features whose effects may depend on each other
CROSS_RULE = 'must name two features, as in crosses = [["a", "b"], ["a", "c"]]'


class Feature(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One input column. Exactly one of the keys in `KINDS` says how it is encoded."""

    name: str = ""  # the config gives it as the key
    range: tuple[float, float] | None = None
    scale: Literal["linear", "log"] = "linear"
    knots: tuple[float, ...] | None = None
    dates: tuple[date, date] | None = None
    categories: tuple[Class, ...] | None = None
    text: Width | None = None
    vector: Width | None = None

    def __post_init__(self) -> None:
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            raise ValueError(f"give exactly one of {', '.join(KINDS)}")
        if self.scale == "log" and self.range is None:
            raise ValueError('scale = "log" goes with range')
        _require_rising("range", self.range)
        _require_finite("categories", self.categories)
        _require_rising("knots", self.knots)
        if self.dates and self.dates[0] >= self.dates[1]:
            raise ValueError("dates needs the earlier date first")

    @property
    def kind(self) -> Kind:
        return next(kind for kind in KINDS if getattr(self, kind) is not None)

    @property
    def width(self) -> int:
        """How many columns of the row it fills."""
        if self.categories is not None:
            return len(self.categories) + 1
        return len(self.knots or ()) or self.text or self.vector or 1

    @property
    def crossable(self) -> bool:
        return not (self.text or self.vector)


class Label(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The column to predict: one of some `classes`, or a number within a `range`."""

    column: str
    classes: tuple[Class, ...] | None = None
    range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if (self.classes is None) == (self.range is None):
            raise ValueError("give either classes or range")
        if self.classes is not None and not 2 <= len(set(self.classes)) == len(self.classes):
            raise ValueError("classes needs two or more different values")
        _require_finite("classes", self.classes)
        _require_rising("range", self.range)


def _require_finite(key: str, values: tuple[Class, ...] | None) -> None:
    if any(isinstance(value, float) and not math.isfinite(value) for value in values or ()):
        raise ValueError(f"{key} cannot hold nan or inf, which JSON has no way to write")


def _require_rising(key: str, values: tuple[float, ...] | None) -> None:
    if values is None:
        return
    if len(values) < 2 or not all(0 < b - a < math.inf for a, b in pairwise(values)):
        raise ValueError(f"{key} needs two or more finite numbers in rising order")
