"""`checked` for a model whose Hessian fits in memory: most events need no pass over the rows."""

from unlearnd.learning.anchor import Anchor
from unlearnd.learning.arrays import Array
from unlearnd.learning.losses import ScalarLoss
from unlearnd.learning.methods.checked import Checked
from unlearnd.learning.rows import Batch, DenseRows, RecordId
from unlearnd.learning.solvers import Solver

_TRUSTED_REACH = 2.0  # farther from the anchor, its model's minimum may be worse than the anchor


class Anchored(Checked):
    rows: DenseRows

    def delete(self, id: RecordId) -> None:
        rows, loss = self.rows, self.loss
        if not isinstance(loss, ScalarLoss) or len(rows.ids) - 1 not in self._followed:
            super().delete(id)
            return
        x, y = rows.pop(id)
        self._anchor.remove_row(loss, x, y, self.size)
        self._certify_deletion()

    def _sum_afresh(self, start: Array) -> None:
        solver = Solver()
        self._anchor_at(solver.approach(self.objective, start))
        self.passes += solver.rows_read / (len(self.rows) or 1)

    def _absorb(self, batch: Batch, sign: int) -> None:
        self._anchor.absorb(batch.X, batch.y, sign, self.size)

    def _tighten(self, tolerance: float) -> float:
        """Try each remedy in turn, the cheapest first."""
        bound = self._anchor.settle(tolerance)
        if bound < tolerance:
            return bound
        for remedy in self._refresh, self._refresh, self._re_anchor, self._re_anchor:
            remedy()
            if (bound := self._anchor.settle(tolerance)) < tolerance:
                return bound
        self._solve(tolerance / 2)
        return self._anchor.settle(tolerance)

    def _refresh(self) -> None:
        """Keep H for as long as its drift is a smaller part of the bound than D is."""
        if self._anchor.drift < self._anchor.reach < _TRUSTED_REACH / 2:
            self._anchor.recentre(self.objective)
            self.passes += 1
        else:
            self._re_anchor()

    def _re_anchor(self) -> None:
        if self._anchor.reach < _TRUSTED_REACH:
            self._anchor_at(self._anchor.theta)
        else:
            self._sum_afresh(self._anchor.anchor)

    def _solve(self, tolerance: float) -> None:
        solver, objective = Solver(), self.objective
        start = solver.expand(objective, self._anchor.anchor)
        self._anchor_at(solver.minimize(objective, start, tolerance).point)
        self.passes += solver.rows_read / (len(self.rows) or 1)

    def _anchor_at(self, point: Array) -> None:
        self._anchor = Anchor(self.objective, point, self.settings.row_limits)
        self.passes += 1

    def _theta(self) -> Array:
        return self._anchor.theta
