"""The default method: move θ cheaply, then check how far it is from the optimum.

This file decides when a certificate is owed, and how tight. `anchored` and `wide` get one.
"""

import math
from abc import abstractmethod

import numpy as np

from unlearnd.learning.arrays import Array
from unlearnd.learning.learner import Uncertified
from unlearnd.learning.methods.base import Method, Settings
from unlearnd.learning.noise import gaussian_sigma
from unlearnd.learning.rows import Batch, Rows
from unlearnd.schemas.errors import ConfigError

TRAINING_SHARE = 1 / 1000  # of Δ: how close training from scratch comes to the optimum
# For scope = "all". Gaussian releases compose by squares, and 240·(1/16 + 1/1000)² < 1.
JOINT_SHARE = 1 / 16
JOINT_RELEASES = 240


class Checked(Method):
    """Keeps sums over the rows current, until so many rows change that a pass is as cheap."""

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
        self._current = False  # whether `bound` is for the current rows
        self._followed = range(0)  # the numbers of rows that the sums may follow; none if stale
        self._joint_releases: int | None = None  # since the secret state first saw a deletion

    def _train(self) -> None:
        self._joint_releases = None
        self._start_over(np.zeros(self.shape))
        self._certify(TRAINING_SHARE * self.tolerance)

    def update(self, removed: Batch, added: Batch) -> None:
        self._current = False
        if len(self.rows) not in self._followed:
            self._followed = range(0)
        else:
            for batch, sign in (added, +1), (removed, -1):
                if batch.ids:
                    self._absorb(batch, sign)
        if removed.ids:  # adds can wait for a release, so that a load shares one solve
            self._certify_deletion()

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

    def _certify_deletion(self) -> None:
        self._joint_releases = self._joint_releases or 0
        self._certify(self.tolerance)

    def _within(self, tolerance: float) -> Array:
        if not (self._current and self.bound < tolerance):
            self._certify(tolerance)
        if not self.bound < tolerance:
            raise Uncertified(
                f"uncertified: no model could be proved within {tolerance:.3g} of the optimum; "
                "raise l2 or noise"
            )
        return self._theta()

    def _certify(self, tolerance: float) -> None:
        if not self._followed:
            self._start_over(self._theta())
        bound = self._tighten(tolerance)
        self.bound = bound if bound < tolerance else math.inf
        self._current = True

    def _start_over(self, start: Array) -> None:
        self._sum_afresh(start)
        self._followed = range(len(self.rows) // 2, 2 * len(self.rows) + 1)

    @abstractmethod
    def _sum_afresh(self, start: Array) -> None:
        """Discard everything, move from `start` to near the optimum, and take the sums there."""

    @abstractmethod
    def _absorb(self, batch: Batch, sign: int) -> None:
        """Add rows to the sums (+1), or take them out (−1)."""

    @abstractmethod
    def _tighten(self, tolerance: float) -> float:
        """Move θ to within the tolerance and return its bound, which is larger on failure."""

    @abstractmethod
    def _theta(self) -> Array:
        """A copy of θ."""
