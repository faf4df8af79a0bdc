"""Sanitizers: a private distribution on which every rule of a class holds as often as on the data.

A class comes as blocks of rules, each a matrix on cells of its own, and the data as a count for
each cell of each block. One matrix is one block; stumps have a block for each feature. Both
sanitizers are ε-private for one record added or removed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression
from scipy.special import softmax

from unlearnd.learning.littlestone.hypotheses import Counts, Labels
from unlearnd.learning.littlestone.selection import draw

Shares = NDArray[np.float64]

_ROUNDS = 20
_SWEEPS = 20


@dataclass(frozen=True)
class Synopsis:
    """All that a sanitizer reveals. Whatever is computed from it is as private."""

    size: float  # a noisy count of the records, at least 1
    shares: list[Shares]  # of each block's cells; they sum to 1, but noise can make some negative

    def means(self, blocks: Sequence[Labels]) -> Shares:
        """An estimate of each rule's mean, with labels of −1 and +1."""
        return 2 * _masses(blocks, self.shares) - 1


def laplace(epsilon: float, random: Random) -> int:
    """Noise that hides a count's change by 1. It is whole, so no low bits can betray the count."""
    return math.floor(random.expovariate(epsilon)) - math.floor(random.expovariate(epsilon))


def sanitize_by_histogram(counts: Sequence[Counts], epsilon: float, random: Random) -> Synopsis:
    """Noise every count, giving each block an equal part of ε."""
    part = epsilon / len(counts)
    noisy = [cells + np.array([laplace(part, random) for _ in cells]) for cells in counts]
    precisions = [1 / len(cells) for cells in noisy]
    size = max(1.0, float(np.average([cells.sum() for cells in noisy], weights=precisions)))
    return Synopsis(size, [(cells + (size - cells.sum()) / len(cells)) / size for cells in noisy])


def sanitize_by_game(
    blocks: Sequence[Labels], counts: Sequence[Counts], epsilon: float, random: Random
) -> Synopsis:
    """Play a generator against a private learner that finds the rule it gets most wrong.

    The generator is multiplicative weights, which makes this MWEM. Each correction looks at one
    block, so the distribution stays a product of the blocks' shares and needs no grid.
    """
    step = epsilon / (2 * _ROUNDS + 1)  # the size, then a choice and a count in each round
    total = int(counts[0].sum())
    size = max(1, total + laplace(step, random))
    rules = [(index, rule) for index, block in enumerate(blocks) for rule in block]
    positives = _masses(blocks, counts)
    true_counts = np.concatenate([positives, total - positives])  # the rules, then their negations
    shares = [np.full(len(cells), 1 / len(cells)) for cells in counts]
    measured = []
    for _ in range(_ROUNDS):
        masses = _masses(blocks, shares)
        # A new record raises each score by 0 or 1, so ε need not be halved.
        scores = true_counts - size * np.concatenate([masses, 1 - masses])
        chosen = draw(softmax(step * scores), random)
        index, rule = rules[chosen % len(rules)]
        answer = min(max((true_counts[chosen] + laplace(step, random)) / size, 0), 1)
        measured.append((shares[index], rule if chosen < len(rules) else ~rule, answer))
        for share, holds, target in measured * _SWEEPS:
            share[holds] *= math.exp(2 * (target - share[holds].sum()))
            share /= share.sum()
    return Synopsis(size, shares)


def apportion(shares: Shares, rows: int, random: Random) -> list[int]:
    """Cells for `rows` records, shuffled. Rounding moves a running total by under one."""
    # Take the nearest running total that rises. Clipping shares at 0 would inflate empty cells.
    running = isotonic_regression(np.cumsum(shares)).x[:-1]
    ends = np.floor(running * rows + random.random()).clip(0, rows).astype(int)
    cells: list[int] = np.arange(len(shares)).repeat(np.diff(ends, prepend=0, append=rows)).tolist()
    random.shuffle(cells)
    return cells


def _masses(blocks: Sequence[Labels], weights: Sequence[Shares] | Sequence[Counts]) -> Shares:
    return np.concatenate([block @ own for block, own in zip(blocks, weights, strict=True)])
