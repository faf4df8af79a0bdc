"""What the experiments share: the data, a time limit, and exact confidence bounds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.stats import beta

from unlearnd.learning.convex.config import ConvexConfig
from unlearnd.learning.convex.rows import Batch

CONFIDENCE = 0.99

T = TypeVar("T")


@dataclass(frozen=True)
class AuditSetup:
    config: ConvexConfig
    records: Batch  # the audit's own copy, with the ids 0…n−1
    random: np.random.Generator  # for the audit's choices
    seeded: bool  # whether the noise comes from `random` too, and not from the real source
    clock: Callable[[], float]
    seconds: float  # after which an experiment starts no further round

    def select(self, ids: Sequence[int] | NDArray[np.intp]) -> Batch:
        rows = np.asarray(ids, np.intp)
        return Batch(rows.tolist(), self.records.X[rows], self.records.y[rows])

    def rounds(self, rounds: Iterable[T], least: int = 1) -> Iterator[T]:
        """As many as there is time for: the paper's methods can take seconds for one deletion."""
        deadline = self.clock() + self.seconds
        for count, item in enumerate(rounds):
            if count >= least and self.clock() > deadline:
                return
            yield item


def at_least(successes: int, trials: int, risk: float) -> float:
    """Clopper and Pearson's exact bound: the true rate is lower with probability `risk` at most."""
    return float(beta.ppf(risk, successes, trials - successes + 1)) if successes else 0.0


def at_most(successes: int, trials: int, risk: float) -> float:
    return 1 - at_least(trials - successes, trials, risk)
