"""The Littlestone dimension, and the standard optimal algorithm (SOA).

Ldim(G) ≥ r when some point splits G into two sides that both have Ldim ≥ r − 1. One row has
dimension 0, and the empty class −1. Deciding this can take super-polynomial time, so a search
has a limit. The limit counts work, never seconds, so that what a search finds depends on its
input alone.
"""

from collections import defaultdict, deque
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
        self._memo: dict[tuple[Subclass, int], Subclass] = {}
        self._recent: defaultdict[int, deque[Subclass]] = defaultdict(lambda: deque(maxlen=8))

    def at_least(self, subclass: Subclass, depth: int, columns: Sequence[Subclass]) -> bool:
        """Whether Ldim(subclass) ≥ depth."""
        if depth <= 1:
            return subclass.bit_count() > depth
        return bool(self._shattered(subclass, depth, columns))

    def dimension(self, subclass: Subclass, columns: Sequence[Subclass]) -> int:
        depth = -1
        while self.at_least(subclass, depth + 1, columns):
            depth += 1
        return depth

    def _shattered(self, subclass: Subclass, depth: int, columns: Sequence[Subclass]) -> Subclass:
        """The 2^depth rows at the leaves of a mistake tree, or 0 if there is no such tree."""
        size, half = subclass.bit_count(), 1 << (depth - 1)
        if size < 2 * half:
            return 0
        if depth == 1:
            return (subclass & -subclass) | 1 << (subclass.bit_length() - 1)
        # Questions come in runs about similar subclasses, so one tree often answers many.
        for leaves in self._recent[depth]:
            if subclass & leaves == leaves:
                return leaves
        if (known := self._memo.get((subclass, depth))) is not None:
            return known
        self._work -= len(columns)
        if self._work < 0:
            raise OutOfWork
        splits = list({subclass & column for column in columns} - {0, subclass})
        leaves = 0
        for gap, side in sorted([(abs(2 * side.bit_count() - size), side) for side in splits]):
            if size - gap < 2 * half:  # the most even come first, so the rest are too uneven too
                break
            smaller, larger = sides(subclass, side)
            left = self._shattered(smaller, depth - 1, splits)
            if left and (right := self._shattered(larger, depth - 1, splits)):
                self._recent[depth].appendleft(leaves := left | right)
                break
        self._memo[subclass, depth] = leaves
        return leaves


def splitting(subclass: Subclass, columns: Iterable[Subclass]) -> list[Subclass]:
    """The first column for each different way in which the columns cut the subclass in two."""
    first: dict[Subclass, Subclass] = {}
    for column in columns:
        side = subclass & column
        if side and side != subclass and subclass ^ side not in first:
            first.setdefault(side, column)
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

    return np.array([says_plus(subclass & column) for column in hypotheses.columns])
