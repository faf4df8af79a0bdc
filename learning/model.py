"""Keeps a convex model's rows, its method and its latest release in step."""

import math
from collections.abc import Sequence

import numpy as np

from unlearnd.learning.arrays import Array
from unlearnd.learning.methods import METHODS
from unlearnd.learning.methods.base import Settings
from unlearnd.learning.rows import Batch, DenseRows, RecordId, SparseRows
from unlearnd.schemas.errors import ConfigError

MAX_PARAMETERS = 100_000  # what one release can hold


class ConvexModel:
    """Trusts its input: `Unlearner` and `ConvexLearner` check it, each in its own way."""

    def __init__(self, method: str, settings: Settings, width: int, sparse: bool) -> None:
        if (parameters := math.prod(settings.loss.shape(width))) > MAX_PARAMETERS:
            raise ConfigError(
                f"the model has {parameters:,} parameters and the limit is {MAX_PARAMETERS:,}: "
                "use narrower features or fewer classes"
            )
        self.rows = SparseRows(width) if sparse else DenseRows(width)
        self.nothing = Batch((), self.rows.X, np.zeros(0))
        self.method = METHODS[method](settings, self.rows)
        self._trained = False
        self._release: Array | None = None

    def put(self, batch: Batch, remove: Sequence[RecordId] = ()) -> None:
        """Add or replace the batch's records, and remove others that are held."""
        self.change([*remove, *(id for id in batch.ids if id in self.rows)], batch)

    def change(self, remove: Sequence[RecordId], add: Batch) -> None:
        """Remove records that are held, then add records that are not."""
        if not remove and not add.ids:
            return
        self._release = None
        was_empty = not self.rows.ids
        removed = self.rows.remove(remove) if remove else self.nothing
        if add.ids:
            self.rows.add(add)
        if was_empty:
            self.retrain()
        else:
            self.method.update(removed, add)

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
