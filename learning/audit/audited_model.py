"""The model under test. It is changed and released through the calls that the engine makes.

The audit looks inside it only to learn what went into the noise. It draws no noise itself.
"""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from unlearnd.learning.audit.reference import target
from unlearnd.learning.audit.setup import AuditSetup
from unlearnd.learning.convex.arrays import Array
from unlearnd.learning.convex.config import ConvexConfig
from unlearnd.learning.convex.learner import ConvexLearner
from unlearnd.learning.convex.noise import Noise, gaussian_sigma
from unlearnd.learning.convex.rows import Batch, RecordId
from unlearnd.learning.encoding.examples import Example, pack

# What docs/guarantee.md promises. They are repeated here so that no method can move them.
JOINT_RELEASES = 240  # after a deletion, until a clean retraining
TRAINING_SHARE = 1 / 1000  # of the distance that the noise hides: how close a retraining comes

Changes: TypeAlias = Mapping[bytes, Example | None]


class Draw(NamedTuple):
    """One release, taken apart."""

    published: Array
    mean: Array  # before its noise


class AuditedModel:
    def __init__(self, setup: AuditSetup, config: ConvexConfig | None = None) -> None:
        self._config = config or setup.config
        self._sigma_per_distance = gaussian_sigma(self._config.epsilon, self._config.delta)
        seed = int(setup.random.integers(2**63)) if setup.seeded else None
        self.learner = ConvexLearner(self._config, seed)
        self.method = self.learner.model.method
        self.method.noise = self._tap = _Tap(self.method.noise)

    def add(self, records: Batch) -> None:
        self.learner.apply(adding(records))

    def delete(self, ids: Iterable[RecordId]) -> None:
        self.learner.apply(deleting(ids))

    def release(self, changes: Changes | None = None) -> Draw:
        """The release that follows these changes. One that went round the sampler has no noise."""
        if changes:
            self.learner.apply(changes)
        published = np.array(self.learner.release(), np.float64)
        noised = np.array_equal(published, self._tap.output)
        return Draw(published, self._tap.input if noised else published)

    def retrained(self, records: Batch) -> Array:
        """Where a true retraining on these records ends."""
        return target(self.method, records._replace(ids=list(map(_key, records.ids))))

    @property
    def hidden(self) -> float:
        """The distance that the noise hides. A budget holds each release nearer than that."""
        if self._config.privacy is None:
            return self.method.tolerance
        return (1 - TRAINING_SHARE) * self.method.sigma / self._sigma_per_distance

    @property
    def needed_noise(self) -> float:
        """The σ that releases state, or the least that keeps their promises if that is more."""
        method = self.method
        needs = [self.learner.guarantee.noise, method.tolerance * self._sigma_per_distance]
        if privacy := self._config.privacy:
            influence = method.loss.lipschitz() / (method.l2 * method.size)
            apart = (privacy.per_subject or 1) * influence + 2 * method.tolerance
            all_releases = apart * privacy.releases**0.5
            needs.append(all_releases * gaussian_sigma(privacy.epsilon, privacy.delta))
        return max(needs)


def adding(records: Batch) -> Changes:
    """A record that is there already is replaced, which moves nothing but earns fresh noise."""
    X = sparse.csr_array(records.X).sorted_indices()
    ends = pairwise(X.indptr.tolist())
    return {
        _key(id): pack(X.indices[start:end].tolist(), X.data[start:end].tolist(), y)
        for id, (start, end), y in zip(records.ids, ends, records.y.tolist(), strict=True)
    }


def deleting(ids: Iterable[RecordId]) -> Changes:
    return dict.fromkeys(map(_key, ids))


def by_influence(setup: AuditSetup, audited: AuditedModel) -> NDArray[np.intp]:
    """The ids, from the record that moves the model most: one that is rare and badly predicted."""
    _, X, y = setup.records
    method, squares = audited.method, X * X
    slopes = method.loss.slope(X @ method.secret().T, y).reshape(len(y), -1)
    stiffness = method.loss.smoothness * squares.sum(axis=0) + method.l2 * len(y)
    return np.argsort(-(slopes**2).sum(axis=1) * (squares @ stiffness**-2.0), kind="stable")


def _key(id: RecordId) -> bytes:
    return int(id).to_bytes(16)


class _Tap(Noise):
    def __init__(self, source: Noise) -> None:
        self._source = source
        self.input = self.output = np.zeros(0)

    def add(self, theta: Array, sigma: float) -> Array:
        self.input, self.output = theta.copy(), self._source.add(theta, sigma)
        return self.output
