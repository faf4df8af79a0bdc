"""The default method: move θ cheaply, then check how far it is from the optimum.

`Checked` decides when a certificate is owed and how tight it must be. Its two subclasses differ
in how they get one.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from unlearnd.learning.anchor import Anchor
from unlearnd.learning.arrays import Array
from unlearnd.learning.expansion import Expansion
from unlearnd.learning.learner import Uncertified
from unlearnd.learning.methods.base import Method, Settings
from unlearnd.learning.noise import gaussian_sigma
from unlearnd.learning.preconditioners import MAX_MATRIX_SIDE
from unlearnd.learning.rows import Batch, DenseRows, Rows
from unlearnd.learning.solvers import Solver
from unlearnd.schemas.errors import ConfigError

TRAINING_SHARE = 1 / 1000  # of Δ: how close training from scratch comes to the optimum
# For scope = "all". Gaussian releases compose by squares, and 240·(1/16 + 1/1000)² < 1.
JOINT_SHARE = 1 / 16
JOINT_RELEASES = 240


class Checked(Method):
    _sums: Expansion

    def __init__(self, settings: Settings, rows: Rows) -> None:
        super().__init__(settings, rows)
        if settings.iterations is not None or settings.radius is not None:
            raise ConfigError(
                'iterations and radius belong to the paper\'s methods, such as method = "descent"; '
                'method = "checked" takes noise'
            )
        self.scope = settings.scope
        hidden = self.sigma / gaussian_sigma(settings.epsilon, settings.delta)
        self.tolerance = (1 - TRAINING_SHARE) * hidden
        if settings.privacy:
            self.tolerance = min(self.tolerance, settings.privacy.tolerance)
        self._solver = Solver()
        self._certified = math.inf  # what `bound` is worth for the current rows
        self._joint_releases: int | None = None  # since the secret state first saw a deletion

    def _train(self) -> None:
        self._solver = Solver()
        self._joint_releases = None
        self._restart()
        self._certified = math.inf
        self._certify(TRAINING_SHARE * self.tolerance)

    def update(self, removed: Batch, added: Batch) -> None:
        sums = self._sums
        self._certified = math.inf
        if added.ids:
            sums.absorb(added.X, added.y, +1)
        if removed.ids:
            sums.absorb(removed.X, removed.y, -1)
        if not self.settings.privacy:
            sums.size = sums.count or 1
        if removed.ids:  # adds can wait for a release, so a load shares one solve
            self._joint_releases = self._joint_releases or 0
            self._certify(self.tolerance)

    def secret(self) -> Array:
        return self._within(self.tolerance)

    def release(self) -> Array:
        if self.scope == "all" and self._joint_releases == JOINT_RELEASES:
            self.train()
        if self.scope == "one" or self._joint_releases is None:
            return super().release()
        theta = self._within(JOINT_SHARE * self.tolerance)
        self._joint_releases += 1
        return self.noise.add(theta, self.sigma)

    def _within(self, tolerance: float) -> Array:
        if not self._certified < tolerance and not self._certify(tolerance):
            raise Uncertified(
                f"uncertified: no model could be proved within {tolerance:.3g} of the optimum; "
                "raise l2 or noise"
            )
        return self._theta()

    def _certify(self, tolerance: float) -> bool:
        bound = self._tighten(tolerance)
        self.bound = self._certified = bound if bound < tolerance else math.inf
        return bound < tolerance

    def _minimize(self, start: Expansion, tolerance: float) -> Expansion:
        end = self._solver.minimize(self.objective, start, tolerance)
        self.passes += self._solver.passes
        self._solver.passes = 0
        return end

    def _expand(self, point: Array) -> Expansion:
        self.passes += 1
        return Expansion(self.objective, point)

    @abstractmethod
    def _restart(self) -> None: ...

    @abstractmethod
    def _theta(self) -> Array: ...

    @abstractmethod
    def _tighten(self, tolerance: float) -> float: ...


class Wide(Checked):
    def _restart(self) -> None:
        self._sums = self._expand(np.zeros(self.shape))

    def _theta(self) -> Array:
        return self._sums.point.copy()

    def _tighten(self, tolerance: float) -> float:
        self._sums = self._minimize(self._sums, tolerance)
        return self._sums.distance


class Dense(Checked):
    _sums: Anchor

    def _restart(self) -> None:
        self._anchor_at(self._minimize(self._expand(np.zeros(self.shape)), self.tolerance).point)

    def _theta(self) -> Array:
        return self._sums.theta

    def _tighten(self, tolerance: float) -> float:
        if (bound := self._sums.settle(tolerance)) < tolerance:
            return bound
        for point in self._better_points(tolerance):
            self._anchor_at(point)
            if (bound := self._sums.settle(tolerance)) < tolerance:
                break
        return bound

    def _better_points(self, tolerance: float) -> Iterator[Array]:
        for _ in range(2):
            if self._sums.reach < 2:
                yield self._sums.theta
        yield self._minimize(self._expand(self._sums.point), tolerance).point

    def _anchor_at(self, point: Array) -> None:
        self.passes += 1
        self._sums = Anchor(self.objective, point)


def checked(settings: Settings, rows: Rows) -> Checked:
    parameters = math.prod(settings.loss.shape(rows.width))
    fits = isinstance(rows, DenseRows) and parameters <= MAX_MATRIX_SIDE
    return (Dense if fits else Wide)(settings, rows)
