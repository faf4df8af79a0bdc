"""A sampled column, and the summaries of it that give no one person away."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise
from statistics import median_low
from typing import Any

import numpy as np

from unlearnd.client.files.cells import category_key, parse_number, parse_text
from unlearnd.client.files.conventions import BadCell
from unlearnd.schemas.features import Class

CROWD = 10  # people who must share a category, or lie at or beyond the end of a range


def crowd_size(people: int) -> int:
    """A small file cannot spare a whole crowd; its config gets a warning instead."""
    return min(CROWD, max(people // 20, 1))


def even_shares(owners: Sequence[Hashable]) -> list[int]:
    """The places of some rows, in order, such that nobody has more than the median person."""
    counts = Counter(owners)
    places = list(range(len(owners)))
    if len(counts) == len(owners):
        return places
    random.Random(0).shuffle(places)
    left = dict.fromkeys(counts, median_low(counts.values()))
    kept = []
    for place in places:
        left[owners[place]] -= 1
        if left[owners[place]] >= 0:
            kept.append(place)
    return sorted(kept)


@dataclass(frozen=True)
class Column:
    """The values that are present, each with the person it belongs to."""

    values: Sequence[Any]
    owners: Sequence[Hashable]
    crowd: int

    @cached_property
    def even(self) -> "Column":
        """For any figure that counts rows, so that it weighs people."""
        kept = even_shares(self.owners)
        return Column([self.values[i] for i in kept], [self.owners[i] for i in kept], self.crowd)

    def read(self, reader: Callable[[Any], Any]) -> "Column":
        """Convert the values, dropping those that are missing or bad."""
        values, owners = [], []
        for cell, owner in zip(self.values, self.owners, strict=True):
            try:
                value = reader(cell)
            except BadCell:
                continue
            if value is not None:
                values.append(value)
                owners.append(owner)
        return Column(values, owners, self.crowd)

    def categories(self) -> list[tuple[Class, int]]:
        """Each category as most people spell it, with its count of people; the largest first."""
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        people: dict[str, set[Hashable]] = defaultdict(set)
        texts = self.read(parse_text)
        keys = {text: category_key(text) for text in set(texts.values)}
        for text, owner in dict.fromkeys(zip(texts.values, texts.owners, strict=True)):
            spellings[keys[text]][text] += 1
            people[keys[text]].add(owner)

        def spelled(key: str) -> str:
            [(text, users)] = spellings[key].most_common(1)
            return key if users < min(self.crowd, 2) <= len(people[key]) else text

        order = sorted(people, key=lambda key: (-len(people[key]), key))
        values = _typed(order) or list(map(spelled, order))
        return [(value, len(people[key])) for value, key in zip(values, order, strict=True)]

    def inner(self) -> "Column":
        """The numbers in order, clipped so that a crowd lies at or beyond each end."""
        order = np.argsort(self.values, kind="stable")
        low, high = self._edge(order), self._edge(order[::-1])
        order = order if low <= high else order[:0]
        numbers = np.array(self.values, np.float64)[order].clip(low, high)
        return Column(numbers.tolist(), [self.owners[place] for place in order], self.crowd)

    def _edge(self, order: Any) -> float:
        seen = set()
        for index in order:
            seen.add(self.owners[index])
            if len(seen) >= self.crowd:
                return float(self.values[index])
        return math.nan


def _typed(keys: list[str]) -> list[Class] | None:
    """Categories that are all numbers, or all booleans, are so in events too."""
    if set(keys) <= {"true", "false"}:
        return [key == "true" for key in keys]
    numbers = [parse_number(key, "point") for key in keys]
    typed: list[Class] = [number for number in numbers if number is not None]
    return typed if list(map(str, typed)) == keys else None  # 007 is a code


def rounded_range(low: float, high: float) -> tuple[float, float]:
    """Widen to round numbers: by at most a fifth of the span, and not across zero."""
    digits = -math.floor(math.log10(high / 5 - low / 5))
    step = 10.0**-digits
    ends = math.floor(round(low / step, 6)), math.ceil(round(high / step, 6))
    return round(ends[0] * step, digits), round(ends[1] * step, digits)


def rounded_knots(inner: Column, count: int) -> tuple[float, ...]:
    """Quantiles over people, each rounded as far as its distance from the next allows."""
    numbers = [inner.values[0], *inner.even.values[1:-1], inner.values[-1]]
    values, repeats = np.unique(numbers, return_counts=True)
    # A value that most rows share, such as a zero, needs one knot and must not take them all.
    weights = np.minimum(repeats, len(numbers) / count).cumsum()
    places = np.searchsorted(weights, np.linspace(0, weights[-1], count))
    knots = np.unique(values[places]).tolist()
    gaps = [math.inf, *(above - below for below, above in pairwise(knots)), math.inf]
    digits = [-math.floor(math.log10(min(pair))) for pair in pairwise(gaps)]
    shared = (_shared_near(inner, knot, d) for knot, d in zip(knots, digits, strict=True))
    return tuple(sorted({knot for knot in shared if knot is not None}))


def _shared_near(numbers: Column, knot: float, digits: int) -> float | None:
    """The nearest rounded number that a crowd's values round to."""
    rounded = np.round(numbers.values, digits)
    candidates, rows = np.unique(rounded, return_counts=True)
    for candidate in sorted(candidates[rows >= numbers.crowd], key=lambda c: abs(c - knot)):
        if len(set(compress(numbers.owners, rounded == candidate))) >= numbers.crowd:
            return round(float(candidate), digits) + 0.0
    return None
