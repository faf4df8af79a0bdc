"""The default method: move θ cheaply, then check how far it is from the optimum.

This file decides when a certificate is owed, and how tight. `trackers` gets one.
"""

import math

import numpy as np

from unlearnd.learning.convex.anchor import Anchor
from unlearnd.learning.convex.arrays import Array
from unlearnd.learning.convex.losses import ScalarLoss
from unlearnd.learning.convex.method import Method, Settings
from unlearnd.learning.convex.noise import gaussian_sigma
from unlearnd.learning.convex.preconditioners import affords_matrix
from unlearnd.learning.convex.rows import Batch, DenseRows, RecordId, Rows
from unlearnd.learning.convex.solvers import Solver
from unlearnd.learning.convex.sure_descent import descend_surely, is_sure, require_sure
from unlearnd.learning.convex.trackers import Anchored, Wide
from unlearnd.learning.learner import Uncertified
from unlearnd.schemas.errors import ConfigError

TRAINING_SHARE = 1 / 1000  # of Δ: how close training from scratch comes to the optimum
# For scope = "all". Gaussian releases compose by squares, and 240·(1/16 + 1/1000)² < 1.
JOINT_SHARE = 1 / 16
JOINT_RELEASES = 240


class Checked(Method):
    """Keeps sums over the rows current, until so many rows change that a pass is as cheap."""

    _tracker: Anchored | Wide

    def __init__(self, settings: Settings, rows: Rows) -> None:
        super().__init__(settings, rows)
        if settings.iterations is not None or settings.radius is not None:
            raise ConfigError(
                'iterations and radius belong to the paper\'s methods, such as method = "descent"; '
                'method = "checked" takes noise'
            )
        self.scope = settings.scope
        hidden = (
            (1 - TRAINING_SHARE) * self.sigma / gaussian_sigma(settings.epsilon, settings.delta)
        )
        # N shifts of Δ, each under noise of σ√N, reveal as much as one under σ.
        self.sigma *= math.sqrt(settings.parts)
        cap = settings.privacy.tolerance_cap if settings.privacy else math.inf
        self.tolerance = min(hidden, cap)
        self._training_tolerance = min(TRAINING_SHARE * hidden, cap)
        self._joint_tolerance = min(JOINT_SHARE * hidden, cap)
        if settings.privacy:
            require_sure(self, self._training_tolerance)
        # `rows`, if one can be deleted in a single compiled call, and otherwise None.
        scalar = isinstance(self.loss, ScalarLoss)
        self._single_rows = rows if scalar and isinstance(rows, DenseRows) else None
        self._owed = math.inf  # a tighter tolerance, while training has yet to meet it
        self._current = False  # whether `bound` is for the current rows
        # The numbers of rows that the sums may follow. Stale sums follow none.
        self._fewest, self._most = math.inf, 0
        self._joint_releases: int | None = None  # since the secret state first saw a deletion

    def lose_track(self) -> None:
        self._fewest, self._current = math.inf, False

    def _train(self) -> None:
        self._start_over(np.zeros(self.shape))
        self._joint_releases, self._owed = None, self._training_tolerance
        self._certify(self._owed)

    def update(self, removed: Batch, added: Batch) -> None:
        self._current = False
        if not self._fewest <= len(self.rows) <= self._most:
            self.lose_track()
        else:
            self._tracker.update(removed, added, self.size)
        if removed.ids:  # adds can wait for a release, so that a load shares one solve
            self._certify_deletion()

    def delete(self, id: RecordId) -> None:
        rows, sums, count = self._single_rows, self._tracker.sums, len(self.rows.ids) - 1
        if rows is None or type(sums) is not Anchor or count < self._fewest:
            super().delete(id)
            return
        size = self.size if self.settings.privacy else count or 1
        if (bound := sums.delete(rows, id, size, self.tolerance)) < self.tolerance <= self._owed:
            self.bound, self._current = bound, True
            self._joint_releases = self._joint_releases or 0
        else:
            self._certify_deletion()

    def secret(self) -> Array:
        return self._within(self.tolerance)

    def release(self) -> Array:
        if self.settings.privacy and not is_sure(self, len(self.rows), self._training_tolerance):
            self.notices.append(
                "the model holds so many more records than privacy.records that they could decide "
                "a withdrawal: raise privacy.records"
            )
        if self.scope == "all" and self._joint_releases == JOINT_RELEASES:
            self.train()
        if self.scope == "one" or self._joint_releases is None:
            return super().release()
        theta = self._within(self._joint_tolerance)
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
                "uncertified: no model could be proved close enough to the optimum for this "
                "noise; raise l2 or noise"
            )
        return self._tracker.theta

    def _certify(self, tolerance: float) -> None:
        if self._fewest == math.inf:
            self._start_over(self._tracker.theta)
        if self._owed < tolerance:
            tolerance = self._owed
        try:
            if (bound := self._tracker.settle(tolerance)) >= tolerance:
                bound = self._tracker.solve(self.objective, tolerance)
                self._count_passes()
        except BaseException:  # such as Ctrl-C, with the sums half made
            self.lose_track()
            raise
        if bound >= tolerance and self.settings.privacy:
            theta, bound = descend_surely(self, tolerance)
            self._tracker = Wide(self.objective, theta, self._solver)
        if bound < tolerance:
            self.bound, self._owed = bound, math.inf
        else:
            self.bound = math.inf
        self._current = True

    def _start_over(self, start: Array) -> None:
        count, objective = len(self.rows), self.objective
        anchored = isinstance(self.rows, DenseRows) and affords_matrix(start.size, count)
        self._solver = Solver(anchored)
        if anchored:
            self._tracker = Anchored(objective, start, self._solver, self.settings.row_limits)
        else:
            self._tracker = Wide(objective, start, self._solver)
        self._fewest, self._most = count // 2, 2 * count
        self._count_passes()

    def _count_passes(self) -> None:
        self.passes += self._solver.rows_read / (len(self.rows) or 1)
        self._solver.rows_read = 0
