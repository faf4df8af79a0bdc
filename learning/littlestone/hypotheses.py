"""Finite hypothesis classes, as matrices: a row is a hypothesis and a column is a point.

An entry is True where the hypothesis says +1. A class is public, so it must be fixed without
looking at the records. A subclass is a bitset of rows, which makes restricting it one AND.
"""

from collections.abc import Sequence
from functools import cached_property
from math import prod

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unlearnd.schemas.errors import ConfigError

MAX_ENTRIES = 2**24

Labels = NDArray[np.bool_]
Counts = NDArray[np.int64]
Subclass = int


class Hypotheses:
    """A class of distinct rows, from a matrix of booleans or of ±1."""

    def __init__(self, matrix: ArrayLike) -> None:
        entries = np.asarray(matrix)
        if entries.ndim != 2 or not entries.size:
            raise ConfigError("a class needs a matrix with at least one row and one column")
        if entries.dtype != bool and not np.isin(entries, (-1, 1)).all():
            raise ConfigError("a class's entries must be booleans, or +1 and -1")
        positive = entries > 0
        self.matrix: Labels = positive[distinct_rows(positive)]
        self.whole: Subclass = (1 << len(self.matrix)) - 1

    @cached_property
    def columns(self) -> list[Subclass]:
        """For each point, the rows that say +1 there."""
        return [bitset(column) for column in self.matrix.T]

    def row_of(self, labels: Labels) -> int | None:
        """The row that is this label vector, if the class has it."""
        return self._rows.get(np.packbits(labels).tobytes())

    @cached_property
    def _rows(self) -> dict[bytes, int]:
        return {bits.tobytes(): row for row, bits in enumerate(np.packbits(self.matrix, axis=1))}


def bitset(members: Labels) -> Subclass:
    return int.from_bytes(np.packbits(members, bitorder="little").tobytes(), "little")


def distinct_rows(matrix: Labels) -> list[int]:
    """Where each different row first appears."""
    first: dict[bytes, int] = {}
    for row, bits in enumerate(np.packbits(matrix, axis=1)):
        first.setdefault(bits.tobytes(), row)
    return list(first.values())


def count_mistakes(matrix: Labels, counts: Counts) -> Counts:
    """Each row's mistakes, given the number of negative and positive records at each point.

    `counts` has the shape (2, points), negatives first.
    """
    negatives, positives = counts
    seen = np.flatnonzero(negatives != positives)
    mistakes: Counts = positives.sum() + matrix[..., seen] @ (negatives - positives)[seen]
    return mistakes


def require_size(entries: int, what: str) -> None:
    if entries > MAX_ENTRIES:
        raise ConfigError(
            f"{what} make a class of {entries:,} entries (rules × points), and the limit is "
            f"{MAX_ENTRIES:,}; use fewer bins, categories or rules"
        )


def thresholds(size: int) -> Labels:
    """Row i says +1 from point i upward."""
    require_size(size * size, f"thresholds on {size:,} points")
    return ~np.tri(size, k=-1, dtype=bool)


def points(size: int) -> Labels:
    """Row i says +1 at point i alone."""
    require_size(size * size, f"{size:,} points")
    return np.eye(size, dtype=bool)


def intervals(size: int) -> Labels:
    """The empty interval, then a row for each run of points a..b."""
    require_size((size * (size + 1) // 2 + 1) * size, f"intervals on {size:,} points")
    first, last = np.triu_indices(size)
    point = np.arange(size)
    runs = (first[:, None] <= point) & (point <= last[:, None])
    return np.vstack([np.zeros(size, dtype=bool), runs])


def stumps(features: int, bins: int) -> Labels:
    """The rules ± "feature j ≥ t" on a grid, with each constant rule once."""
    cuts = thresholds(bins)
    matrix = over_grid([np.vstack([cuts, ~cuts])] * features)
    return matrix[distinct_rows(matrix)]


def over_grid(blocks: Sequence[Labels]) -> Labels:
    """Join classes that each look at one coordinate into a class on their grid, in C order."""
    shape = [block.shape[1] for block in blocks]
    require_size(sum(map(len, blocks)) * prod(shape), f"stumps on {len(blocks)} features")
    cells = np.unravel_index(np.arange(prod(shape)), shape)
    return np.vstack([block[:, cell] for block, cell in zip(blocks, cells, strict=True)])
