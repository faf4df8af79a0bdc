"""Hypothesis classes over a model's features: what `hypotheses` in the config stands for."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from math import prod
from random import Random
from typing import Any

import numpy as np

from unlearnd.learning.littlestone import hypotheses
from unlearnd.learning.littlestone.domains import Domain, Record
from unlearnd.learning.littlestone.hypotheses import Counts, Hypotheses, Labels, count_mistakes
from unlearnd.learning.littlestone.lists import (
    DEFAULTS,
    Candidate,
    best_point,
    list_best,
    list_chunk,
)
from unlearnd.learning.littlestone.proper import make_proper
from unlearnd.learning.littlestone.wording import make_rule
from unlearnd.schemas.errors import RecordError
from unlearnd.schemas.features import Label
from unlearnd.schemas.rules import Condition, Rule

Point = tuple[Any, ...]
Example = tuple[Point, int]  # with the index of its label's class
Tally = Mapping[Example, int]

MAX_STRING = 1000
# On a larger grid of stumps, a search would run out of work within a few steps.
MAX_GRID = 2**14


class FiniteClass:
    """Blocks of rules, each a matrix on a domain of its own. Stumps have a block per feature.

    A point has a cell in each domain, and the rules are numbered through the blocks.
    """

    list_length = DEFAULTS.length

    def __init__(
        self,
        label: Label,
        domains: Sequence[Domain],
        blocks: Sequence[Labels],
        names: Sequence[str] | None = None,
    ) -> None:
        self.domains = domains
        self.blocks = blocks
        self._label = label
        self._names = names
        self._shape = [block.shape[1] for block in blocks]
        self.rules = sum(map(len, blocks))
        self.points = prod(self._shape)

    def locate(self, record: Record) -> Point:
        return tuple([domain.locate(record) for domain in self.domains])

    def example(self, point: Point) -> dict[str, Any]:
        """A record that falls on the point."""
        cells = zip(self.domains, point, strict=True)
        return {
            name: value for domain, cell in cells for name, value in domain.example(cell).items()
        }

    def mistakes(self, tally: Tally) -> Counts:
        """Each rule's mistakes."""
        cells, labels, weights = self._arrays(tally)
        return np.concatenate(
            [
                count_mistakes(block, _count(labels, own, weights, block.shape[1]))
                for block, own in zip(self.blocks, cells, strict=True)
            ]
        )

    def fewest_mistakes(self, tally: Tally) -> int:
        return int(self.mistakes(tally).min())

    def shortlist(self, chunk: Tally) -> Sequence[Candidate]:
        """The candidates that a chunk votes for."""
        if self._explicit is None:
            return list_best(self.mistakes(chunk))
        cells, labels, weights = self._arrays(chunk)
        columns = np.asarray(np.ravel_multi_index(tuple(cells), self._shape))
        return list_chunk(self._explicit, _count(labels, columns, weights, self.points))

    def rule(self, candidate: Candidate, random: Random) -> Rule:
        """A member of the class that stands for the candidate."""
        if isinstance(candidate, bytes):
            assert self._explicit is not None  # no other class lists label vectors
            candidate = make_proper(self._explicit, np.frombuffer(candidate, dtype=bool), random)
        name = self._names[candidate] if self._names else None
        block = 0
        while candidate >= len(self.blocks[block]):
            candidate -= len(self.blocks[block])
            block += 1
        # No condition holds in the last cell, so what the rule says there is its `otherwise`.
        labels, classes = self.blocks[block][candidate], self._label.classes or ()
        cases = self.domains[block].cases(np.flatnonzero(labels != labels[-1]).tolist())
        otherwise = int(labels[-1])
        return make_rule(
            self._label.column, cases, classes[1 - otherwise], classes[otherwise], name
        )

    @property
    def searchable(self) -> bool:
        """Whether a chunk starts the paper's search. If not, it lists its best rules."""
        small = self.points <= MAX_GRID and self.points * self.rules <= hypotheses.MAX_ENTRIES
        return len(self.blocks) == 1 or small

    @cached_property
    def _explicit(self) -> Hypotheses | None:
        """The whole class as one matrix, unless it is a grid too large to search."""
        if len(self.blocks) == 1:
            return Hypotheses(self.blocks[0])
        return Hypotheses(hypotheses.over_grid(self.blocks)) if self.searchable else None

    def _arrays(self, tally: Tally) -> tuple[Counts, Counts, Counts]:
        cells = np.array([point for point, _ in tally], np.int64).reshape(-1, len(self.blocks))
        labels = np.array([label for _, label in tally], np.int64)
        return cells.T, labels, np.array(list(tally.values()), np.int64)


class StringPoints:
    """The rules "this field is exactly s", for every string s, and the rule that never holds.

    The class is far too large to list, but its dimension is 1, and a chunk casts a single vote.
    """

    list_length = 1

    def __init__(self, label: Label, field: str) -> None:
        self._label = label
        self._field = field

    def locate(self, record: Record) -> Point:
        if (value := record.get(self._field)) is None:
            return ()
        if not isinstance(value, str) or len(value) > MAX_STRING:
            raise RecordError(self._field, f"must be a string of at most {MAX_STRING:,} characters")
        return (unicodedata.normalize("NFC", value),)

    def example(self, point: Point) -> dict[str, Any]:
        return {self._field: point[0] if point else None}

    def fewest_mistakes(self, tally: Tally) -> int:
        positives = sum(count for (_, label), count in tally.items() if label)
        return positives - max([0, *self._margins(tally).values()])

    def shortlist(self, chunk: Tally) -> Sequence[Point]:
        return [best_point(self._margins(chunk), sum(chunk.values())) or ()]

    def rule(self, candidate: Point, random: Random) -> Rule:
        negative, positive = self._label.classes or ()
        cases = [(Condition(feature=self._field, one_of=candidate),)] if candidate else []
        return make_rule(self._label.column, cases, positive, negative)

    def _margins(self, tally: Tally) -> Counter[Point]:
        margins: Counter[Point] = Counter()
        for (point, label), count in tally.items():
            if point:
                margins[point] += count if label else -count
        return margins


def _count(labels: Counts, cells: Counts, weights: Counts, size: int) -> Counts:
    counts = np.zeros((2, size), np.int64)
    np.add.at(counts, (labels, cells), weights)
    return counts
