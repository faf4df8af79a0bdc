"""The Littlestone dimension, and the standard optimal algorithm (SOA).

Ldim(G) ≥ r when some point splits G into two sides that both have Ldim ≥ r − 1. One row has
dimension 0, and the empty class −1. Deciding this can take super-polynomial time, so a search
has a limit. The limit counts work, never seconds, so that what a search finds depends on its
input alone.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from unlearnd.learning.littlestone.hypotheses import Hypotheses, Labels, Subclass

STANDALONE_WORK = 10**7


class OutOfWork(Exception):
    """A search has used up its work."""


class Search:
    """Answers questions about dimensions, with one memo and one allowance of work.

    `columns` may be any of the class's columns that include all the splits of the subclass.
    """

    def __init__(self, work: int = STANDALONE_WORK) -> None:
        self._work = work
        self._bounds: dict[Subclass, tuple[int, int]] = {}

    def at_least(self, subclass: Subclass, depth: int, columns: Sequence[Subclass]) -> bool:
        """Whether Ldim(subclass) ≥ depth."""
        size = subclass.bit_count()
        if depth <= 1:
            return size > depth
        low, high = self._bounds.get(subclass, (1, size.bit_length() - 1))
        if depth <= low or depth > high:
            return depth <= low
        self._work -= len(columns)
        if self._work < 0:
            raise OutOfWork
        columns = splitting(subclass, columns)
        halves = (sides(subclass, column) for column in columns)
        large_enough = [pair for pair in halves if pair[0].bit_count() >= 1 << (depth - 1)]
        large_enough.sort(key=lambda pair: -pair[0].bit_count())
        found = any(
            self.at_least(smaller, depth - 1, columns) and self.at_least(larger, depth - 1, columns)
            for smaller, larger in large_enough
        )
        self._bounds[subclass] = (depth, high) if found else (low, depth - 1)
        return found

    def dimension(self, subclass: Subclass, columns: Sequence[Subclass]) -> int:
        depth = subclass.bit_count().bit_length() - 1
        while not self.at_least(subclass, depth, columns):
            depth -= 1
        return depth


def splitting(subclass: Subclass, columns: Iterable[Subclass]) -> list[Subclass]:
    """The first column for each different way in which the columns cut the subclass in two."""
    first: dict[Subclass, Subclass] = {}
    for column in columns:
        side = subclass & column
        first.setdefault(min(side, subclass ^ side), column)
    first.pop(0, None)
    return list(first.values())


def sides(subclass: Subclass, column: Subclass) -> tuple[Subclass, Subclass]:
    """The two sides of a split, the smaller first."""
    plus = subclass & column
    minus = subclass ^ plus
    return (plus, minus) if plus.bit_count() <= minus.bit_count() else (minus, plus)


def littlestone_dimension(hypotheses: Hypotheses, work: int = STANDALONE_WORK) -> tuple[int, int]:
    """A lower and an upper bound on Ldim, which are equal unless the work ran out."""
    search, depth = Search(work), 0
    try:
        while search.at_least(hypotheses.whole, depth + 1, hypotheses.columns):
            depth += 1
    except OutOfWork:
        return depth, len(hypotheses.matrix).bit_length() - 1
    return depth, depth


def standard_optimal(hypotheses: Hypotheses, subclass: Subclass, search: Search) -> Labels:
    """At each point, the label that leaves the larger dimension; +1 on a tie.

    The result need not be a row of the class.
    """
    columns = splitting(subclass, hypotheses.columns)

    def says_plus(plus: Subclass) -> bool:
        # Only the smaller side needs its exact dimension, and it is the cheaper one.
        minus = subclass ^ plus
        if plus.bit_count() >= minus.bit_count():
            return search.at_least(plus, search.dimension(minus, columns), columns)
        return not search.at_least(minus, search.dimension(plus, columns) + 1, columns)

    plus_sides = [subclass & column for column in hypotheses.columns]
    labels = {plus: says_plus(plus) for plus in dict.fromkeys(plus_sides)}
    return np.array([labels[plus] for plus in plus_sides])
