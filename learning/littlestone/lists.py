"""The list learner: the hypotheses that one chunk of the records votes for.

Privacy needs only that a list depends on its own chunk alone, and has at most `length` distinct
entries. The other constants affect accuracy and speed.
"""

import hashlib
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import count
from typing import TypeVar

import numpy as np

from unlearnd.learning.littlestone.dimension import OutOfWork, Search, splitting, standard_optimal
from unlearnd.learning.littlestone.hypotheses import Counts, Hypotheses, bitset, count_mistakes
from unlearnd.learning.littlestone.irreducibility import cut_along, find_reduction

# A row's number, or else a label vector's bytes. Each label vector has exactly one such name.
Candidate = int | bytes
Point = TypeVar("Point", bound=Hashable)


@dataclass(frozen=True)
class ListSettings:
    """Public constants. They must not be tuned on the records."""

    length: int = 256  # L: the most entries on a list
    depth: int = 4  # k: how irreducible a subclass must be
    rounds: int = 2  # R: how many steps above the best row's error the search starts
    step: Fraction = Fraction(1, 100)  # Δ: the width of a step, as a share of the chunk
    work: int = 100_000  # W: past this, the chunk just lists its best rows

    def __post_init__(self) -> None:
        if min(self.length, self.depth) < 1 or min(self.rounds, self.work) < 0 or self.step < 0:
            raise ValueError("length and depth must be at least 1, and the rest at least 0")


DEFAULTS = ListSettings()


def list_chunk(
    hypotheses: Hypotheses, counts: Counts, settings: ListSettings = DEFAULTS
) -> list[Candidate]:
    """The SOAs of a chunk's irreducible low-error subclasses. See `count_mistakes` for `counts`."""
    if not counts.any():
        return []
    try:
        return _shorten(reduce_tree(hypotheses, counts, settings), settings.length)
    except OutOfWork:
        return list_best(count_mistakes(hypotheses.matrix, counts), settings.length)


def list_best(mistakes: Counts, length: int = DEFAULTS.length) -> list[Candidate]:
    """The plain list, which needs no matrix: the rows with the fewest mistakes."""
    return _shorten(np.flatnonzero(mistakes == mistakes.min()).tolist(), length)


def best_point(margins: Mapping[Point, int], size: int) -> Point | None:
    """A chunk's one vote among points of any domain, however large; None is the all −1 rule.

    A point's margin is its positives minus its negatives, among the chunk's `size` records.
    """
    top = max(margins.values(), default=0)
    if top <= DEFAULTS.step * size:
        return None
    return min((point for point, margin in margins.items() if margin == top), key=_digest)


def reduce_tree(
    hypotheses: Hypotheses, counts: Counts, settings: ListSettings = DEFAULTS
) -> set[Candidate]:
    """The paper's search, which raises `OutOfWork` if it does not end within the limit."""
    mistakes = count_mistakes(hypotheses.matrix, counts)
    # A memo shared between chunks would let other records decide when the work runs out.
    search = Search(settings.work)
    fewest, step = int(mistakes.min()), settings.step * int(counts.sum())

    def allowed(level: int) -> int:
        return fewest + int(max(level, 0) * step)

    leaves, columns = [hypotheses.whole], hypotheses.columns
    # A round that finds nothing lowers the largest dimension, and one row is irreducible.
    for level in count(settings.rounds, -1):
        outer, inner = (bitset(mistakes <= allowed(j)) for j in (level, level - 1))
        columns = splitting(outer, columns)
        leaves = [leaf & outer for leaf in leaves if leaf & outer]
        largest = max(search.dimension(leaf, columns) for leaf in leaves)
        stable, pieces = [], []
        for leaf in leaves:
            if not search.at_least(leaf & inner, largest, columns):
                pieces.append(leaf)
            elif largest and (
                path := find_reduction(leaf & inner, settings.depth, columns, search)
            ):
                pieces += cut_along(leaf, path)
            else:
                stable.append(leaf & inner)
        if stable:
            break
        leaves = pieces

    found: set[Candidate] = set()
    for subclass in stable:
        if subclass.bit_count() == 1:
            found.add(subclass.bit_length() - 1)
            continue
        labels = standard_optimal(hypotheses, subclass, search)
        if (row := hypotheses.row_of(labels)) is not None:
            found.add(row)
        elif count_mistakes(labels, counts) <= allowed(level):
            found.add(labels.tobytes())
    return found


def _shorten(candidates: Iterable[Candidate], length: int) -> list[Candidate]:
    # Every chunk cuts in the same arbitrary order, so that long lists still overlap.
    return sorted(candidates, key=_digest)[:length]


def _digest(name: Hashable) -> bytes:
    return hashlib.sha256(repr(name).encode()).digest()
