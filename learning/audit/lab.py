"""What the experiments share: the data, a time limit, and models whose noise can be watched."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.stats import beta

from unlearnd.learning.arrays import Array
from unlearnd.learning.convex import ConvexLearner
from unlearnd.learning.noise import Noise
from unlearnd.learning.rows import Batch, DenseRows, RecordId
from unlearnd.schemas.config import ModelConfig

CONFIDENCE = 0.99

T = TypeVar("T")


@dataclass(frozen=True)
class Lab:
    config: ModelConfig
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


class Draw(NamedTuple):
    """One release, taken apart."""

    mean: Array
    sigma: float


class Subject:
    """A model under test, built as the service builds it."""

    def __init__(self, lab: Lab, config: ModelConfig | None = None) -> None:
        seed = int(lab.random.integers(2**63)) if lab.seeded else None
        self.model = ConvexLearner(config or lab.config, seed).model
        self.method = self.model.method
        self.method.noise = self._tap = _Tap(self.method.noise)

    def add(self, records: Batch) -> None:
        X = records.X
        if not isinstance(self.model.rows, DenseRows):
            X = sparse.csr_array(X)
        elif sparse.issparse(X):
            X = X.toarray()
        self.model.change((), records._replace(X=X))

    def delete(self, ids: Sequence[RecordId]) -> None:
        self.model.change(ids, self.model.rows.nothing)

    def release(self) -> Draw:
        """Release, and see what went into the noise. A release that went round it has none."""
        released = self.model.release()
        if np.array_equal(released, self._tap.output):
            return self._tap.input
        return Draw(released, 0.0)

    def repeat(self, draw: Draw, count: int) -> Array:
        """That release `count` times over, each noised afresh by the model's own sampler."""
        copies = np.broadcast_to(draw.mean, (count, *draw.mean.shape))
        return self._tap.source.add(copies, draw.sigma) if draw.sigma else copies


class _Tap(Noise):
    def __init__(self, source: Noise) -> None:
        self.source = source
        self.output = np.zeros(0)

    def add(self, theta: Array, sigma: float) -> Array:
        self.input, self.output = Draw(theta.copy(), sigma), self.source.add(theta, sigma)
        return self.output


def by_influence(lab: Lab, subject: Subject) -> NDArray[np.intp]:
    """The ids, from the record that moves the model most: one that is rare and badly predicted."""
    _, X, y = lab.records
    method, squares = subject.method, X * X
    slopes = method.loss.slope(X @ method.secret().T, y).reshape(len(y), -1)
    stiffness = method.loss.smoothness * squares.sum(axis=0) + method.l2 * len(y)
    return np.argsort(-(slopes**2).sum(axis=1) * (squares @ stiffness**-2.0), kind="stable")


def at_least(successes: int, trials: int, risk: float) -> float:
    """Clopper and Pearson's exact bound: the true rate is lower with probability `risk` at most."""
    return float(beta.ppf(risk, successes, trials - successes + 1)) if successes else 0.0


def at_most(successes: int, trials: int, risk: float) -> float:
    return 1 - at_least(trials - successes, trials, risk)
