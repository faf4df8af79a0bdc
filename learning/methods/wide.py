"""`checked` for a model too wide for a Hessian: a warm start, checked by ‖∇F‖/λ.

The gradient at θ follows each event, so one that barely changes it needs no pass over the rows.
"""

from unlearnd.learning.arrays import Array
from unlearnd.learning.methods.checked import Checked
from unlearnd.learning.rows import Batch
from unlearnd.learning.solvers import Solver


class Wide(Checked):
    def _sum_afresh(self, start: Array) -> None:
        self._solver = Solver()
        self._sums = self._solver.expand(self.objective, start)

    def _absorb(self, batch: Batch, sign: int) -> None:
        self._sums.absorb(batch.X, batch.y, sign, self.size)

    def _tighten(self, tolerance: float) -> float:
        solver = self._solver
        if self._sums.resolution > tolerance / 4:  # many events' rounding errors have added up
            self._sums = solver.expand(self.objective, self._sums.point)
        if self._sums.distance >= tolerance:
            self._sums = solver.minimize(self.objective, self._sums, tolerance)
        self.passes += solver.rows_read / (len(self.rows) or 1)
        solver.rows_read = 0
        return self._sums.distance

    def _theta(self) -> Array:
        return self._sums.point.copy()
