"""The maths alone, on rows that are already encoded."""

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from unlearnd.learning.convex.arrays import Array, Matrix
from unlearnd.learning.convex.config import DELTA, EPSILON, HUBER_WIDTH, NOISE_OR_ITERATIONS, SCOPE
from unlearnd.learning.convex.losses import Softmax, build_loss
from unlearnd.learning.convex.method import Method, Settings
from unlearnd.learning.convex.methods import METHODS
from unlearnd.learning.convex.model import ConvexModel
from unlearnd.learning.convex.rows import Batch, RecordId
from unlearnd.schemas.config import Loss, Scope
from unlearnd.schemas.errors import ConfigError

_LONGEST_ROW = 1 + 1e-12  # a row divided by its norm may round to just over 1


class Unlearner:
    """A linear model whose releases look as if deleted records had never been there.

    Rows have ‖x‖ ≤ 1, and an intercept is one more column. A label is 0 or 1 (logistic), a
    class's index (softmax) or a number in [-1, 1] (ridge, huber). The settings mean what they do
    in the config. Softmax takes its `classes` from `fit` unless they are given, and then the
    model's shape shows the largest label even after it is deleted. A `seed` voids the guarantee.

    >>> u = Unlearner(loss="ridge", l2=1e-6).fit([[0.0], [1.0], [1.0]], [0.0, 0.5, -1.0])
    >>> u.delete(2)
    >>> u.secret.round(2)
    array([0.5])
    """

    def __init__(
        self,
        loss: Loss = "logistic",
        *,
        l2: float | None = None,
        noise: float | None = None,
        epsilon: float = EPSILON,
        delta: float = DELTA,
        method: str = "checked",
        scope: Scope = SCOPE,
        classes: int | None = None,
        huber_width: float = HUBER_WIDTH,
        iterations: int | None = None,
        radius: float | None = None,
        seed: int | None = None,
    ) -> None:
        _require_choice("loss", loss, get_args(Loss))
        _require_choice("method", method, METHODS)
        _require_choice("scope", scope, get_args(Scope))
        _require_between(0, 1e12, l2=l2, noise=noise, epsilon=epsilon, huber_width=huber_width)
        _require_between(0, math.inf, iterations=iterations, radius=radius)
        _require_between(0, 1, delta=delta)
        _require_between(1, math.inf, classes=classes)
        if noise is not None and iterations is not None:
            raise ConfigError(NOISE_OR_ITERATIONS)
        self._method = method
        self._counts_classes = loss == "softmax" and classes is None
        self._settings = Settings(
            loss=build_loss(loss, classes or 2, huber_width),
            l2=l2,
            noise=noise,
            epsilon=epsilon,
            delta=delta,
            scope=scope,
            iterations=iterations,
            radius=radius,
            seed=seed,
        )
        self._fitted: ConvexModel | None = None

    def fit(self, X: ArrayLike | Matrix, y: ArrayLike, ids: Iterable[Any] | None = None) -> Self:
        """Start afresh from these rows, dense or sparse. Their ids default to 0…n−1."""
        batch = _batch(ids, X, y)
        settings = self._settings
        if self._counts_classes:
            settings = replace(settings, loss=Softmax(int(batch.y.max(initial=1)) + 1))
        settings.loss.check_labels(batch.y)
        model = ConvexModel(self._method, settings, batch.X.shape[1], sparse.issparse(batch.X))
        model.rows.add(batch)
        model.retrain()
        self._fitted = model
        return self

    def add(self, id: RecordId, x: ArrayLike | Matrix, y: float) -> None:
        """Add a record, or replace the one with this id."""
        self.add_many([id], x.reshape(1, -1) if sparse.issparse(x) else [x], [y])  # type: ignore[union-attr]

    def add_many(self, ids: Iterable[Any], X: ArrayLike | Matrix, y: ArrayLike) -> None:
        """Add or replace several records with one solve."""
        if self._fitted is None and not self._counts_classes:
            self.fit(X, y, ids)
            return
        model, batch = self._model, _batch(ids, X, y)
        if batch.X.shape[1] != model.rows.width:
            raise ValueError(f"rows need {model.rows.width} columns, not {batch.X.shape[1]}")
        model.method.loss.check_labels(batch.y)
        model.change(batch.ids, batch)

    def delete(self, id: RecordId) -> None:
        """Unlearn a record. An unknown id changes nothing."""
        (self._fitted or self._model).delete(id)  # the property is slow, and needed only to raise

    def delete_many(self, ids: Iterable[Any]) -> None:
        """Unlearn several records with one solve."""
        self._model.change(_ids(ids), self._model.rows.nothing)

    def retrain(self) -> None:
        """Erase every trace of deleted records from the secret state."""
        self._model.retrain()

    def release(self) -> Array:
        """θ plus noise: the only value that is safe to publish. It changes when the data does."""
        return self._model.release().copy()

    @property
    def secret(self) -> Array:
        """The certified θ, within `tolerance` of the optimum. For softmax, classes × d."""
        return self._model.secret().copy()

    @property
    def tolerance(self) -> float:
        """Δ, the distance that the noise hides."""
        return self.method.tolerance

    @property
    def method(self) -> Method:
        """The method at work, with its `sigma`, `bound`, `passes`, `retrains` and `notices`."""
        return self._model.method

    def __len__(self) -> int:
        return len(self._fitted.rows) if self._fitted else 0

    def __contains__(self, id: RecordId) -> bool:
        return self._fitted is not None and id in self._fitted.rows

    @property
    def _model(self) -> ConvexModel:
        if self._fitted is None:
            raise ValueError("the model has no shape yet: call fit first")
        return self._fitted


def _batch(ids: Iterable[Any] | None, X: ArrayLike | Matrix, y: ArrayLike) -> Batch:
    rows: Matrix
    if sparse.issparse(X):
        rows = sparse.csr_array(X, dtype=np.float64)
        rows.check_format(full_check=True)  # the compiled loops trust its indices
    else:
        rows = np.asarray(X, np.float64)
    labels = np.asarray(y, np.float64)
    if rows.ndim != 2 or not rows.shape[1] or labels.shape != rows.shape[:1]:
        raise ValueError(
            f"X and y need shapes (n, d) and (n,), not {rows.shape} and {labels.shape}"
        )
    if not np.isfinite(labels).all():
        raise ValueError("labels must be finite")
    squares = (rows * rows).sum(axis=1) if sparse.issparse(rows) else np.vecdot(rows, rows)
    if not (fits := squares <= _LONGEST_ROW).all():
        raise ValueError(
            f"row {fits.argmin()} is longer than 1 or not finite: scale each row by its own norm "
            "or by a constant, never by a figure from the other rows"
        )
    if ids is None:
        return Batch(range(len(labels)), rows, labels)
    names = _ids(ids)
    if not len(labels) == len(names) == len(set(names)):
        raise ValueError(f"need {len(labels)} different ids, one for each row")
    return Batch(names, rows, labels)


def _ids(ids: Iterable[Any]) -> Sequence[RecordId]:
    if isinstance(ids, str | bytes):
        raise TypeError("ids must be a collection of ids, not one id")
    return [id if isinstance(id, str | bytes) else operator.index(id) for id in ids]


def _require_choice(key: str, value: str, choices: Iterable[str]) -> None:
    if value not in choices:
        raise ConfigError(f"{key} must be one of {', '.join(choices)}, not {value!r}")


def _require_between(low: float, high: float, **values: float | None) -> None:
    for key, value in values.items():
        if value is not None and not low < value < high:
            raise ConfigError(f"{key} must be above {low:g} and below {high:g}, not {value!r}")
