"""Keeps a convex model's rows, its method and its latest release in step."""

import math
from collections.abc import Iterable

from unlearnd.learning.convex.arrays import Array
from unlearnd.learning.convex.config import MAX_PARAMETERS
from unlearnd.learning.convex.losses import ScalarLoss
from unlearnd.learning.convex.method import Settings
from unlearnd.learning.convex.methods import METHODS
from unlearnd.learning.convex.preconditioners import LARGEST_SIDE, SMALL_SIDE
from unlearnd.learning.convex.rows import (
    Batch,
    DenseRows,
    PackedRows,
    RecordId,
    Rows,
    SparseRows,
    packing_pays,
)
from unlearnd.schemas.errors import ConfigError

# Crosses make a solve slow, so they pay for a Hessian. Its pass grows with the square of this.
_LONGEST_WIDE_ROW = 128


class ConvexModel:
    """Trusts its input: `Unlearner` and `ConvexLearner` check it, each in its own way."""

    def __init__(
        self,
        method: str,
        settings: Settings,
        width: int,
        sparse: bool,
        nonzeros: int | None = None,
        crossed: bool = False,
    ) -> None:
        """`nonzeros` is the most that the encoder puts in a row."""
        if (parameters := math.prod(settings.loss.shape(width))) > MAX_PARAMETERS:
            raise ConfigError(
                f"the model has {parameters:,} parameters and the limit is {MAX_PARAMETERS:,}: "
                "use narrower features or fewer classes"
            )
        self.rows: Rows = SparseRows(width) if sparse else DenseRows(width)
        length = nonzeros or 1  # with no encoding, rows show theirs as they come
        narrow = width <= SMALL_SIDE and (nonzeros or not sparse)
        wide = crossed and length <= _LONGEST_WIDE_ROW and width <= LARGEST_SIDE
        skips_zeros = method == "checked" and isinstance(settings.loss, ScalarLoss)
        if skips_zeros and packing_pays(length, width) and (narrow or wide):
            self.rows = PackedRows(width, length)
        self.method = METHODS[method](settings, self.rows)
        self._trained = False
        self._release: Array | None = None

    def change(self, ids: Iterable[RecordId], added: Batch) -> None:
        """Delete any records with these ids, and add the batch, whose own ids are among them."""
        leaving = self.rows.held(ids)
        if not added.ids and len(leaving) <= 1:
            for id in leaving:
                self.delete(id)
            return
        self._release = None
        try:
            self._change_many(leaving, added)
        except BaseException:  # such as Ctrl-C, between a change and the method's learning of it
            self.method.lose_track()
            raise

    def _change_many(self, leaving: list[RecordId], added: Batch) -> None:
        rows = self.rows
        was_empty = not rows
        removed = rows.remove(leaving) if leaving else rows.nothing
        if added.ids:
            rows.add(added)
        if was_empty:
            self.retrain()
        else:
            self.method.update(removed, rows.as_stored(added) if added.ids else added)

    def fill(self, batches: Iterable[Batch]) -> None:
        """`change` for a model that has no rows."""
        self._release, self._trained = None, False
        for batch in batches:
            self.rows.add(batch)
        self.retrain()

    def delete(self, id: RecordId) -> None:
        if id in self.rows.slots:
            self._release = None
            self.method.delete(id)

    def retrain(self) -> None:
        self.method.train()
        self._trained = True

    def secret(self) -> Array:
        if not self._trained:
            self.retrain()
        return self.method.secret()

    def release(self) -> Array:
        """Noised once for each state of the data, since an average of several has less noise.

        A private model has paid for every release, and must not show whether its data changed.
        """
        if not self._trained:
            self.retrain()
        if self._release is None or self.method.settings.privacy:
            self._release = self.method.release()
        return self._release
