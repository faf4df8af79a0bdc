"""The two estimators. Their parameters are the keys of a model's section in the config."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

import msgspec
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from unlearnd.client.config_file import parse_section
from unlearnd.client.files import FileError
from unlearnd.client.frames import frame_cells, is_frame
from unlearnd.client.model import Model
from unlearnd.client.propose.column import Column, crowd_size, rounded_range
from unlearnd.client.propose.proposal import Method, propose_features
from unlearnd.client.sklearn.local import LocalModel
from unlearnd.client.tables import Cells, all_good, read_cells, table_of
from unlearnd.schemas.errors import ConfigError
from unlearnd.schemas.keys import KEY_RULE, Key, canonical, is_blank, sendable

_LABEL = "(label)"  # the column that y becomes


@dataclass(kw_only=True, repr=False, eq=False)  # scikit-learn has its own repr, and needs a hash
class _Unlearning(BaseEstimator):  # type: ignore[misc]
    """A parameter that is None has the config's default."""

    method: Method = "checked"
    features: dict[str, Any] | None = None
    loss: str | None = None
    l2: float | None = None
    noise: float | None = None
    epsilon: float | None = None
    delta: float | None = None
    scope: str | None = None
    crosses: Any = None
    parts: int | None = None
    boosting: dict[str, Any] | None = None
    random_state: Any = None

    def fit(self, X: Any, y: Any, ids: Iterable[Any] | None = None) -> Self:
        """Learn from nothing. With no `ids`, they are a frame's index, or an array's positions."""
        self.__dict__.pop("_local", None)  # so that a failure leaves no model of other records
        if self.method not in ("checked", "boosting"):
            raise ValueError('method must be "checked" or "boosting"')
        X, y = self._checked(X, y, reset=True)
        keys = [f.name for f in fields(_Unlearning) if f.name not in ("features", "random_state")]
        section = {key: value for key in keys if (value := getattr(self, key)) is not None}
        section |= self._label_keys(y) | {"features": self.features or self._proposed(X)}
        seed = self.random_state
        if seed is not None:
            seed = int(check_random_state(seed).randint(2**31))
        try:
            self.config_ = parse_section(
                msgspec.to_builtins(section, enc_hook=lambda value: value.tolist()),
                type(self).__name__,
            )
            self._local = LocalModel(self.config_, seed)
            self._by_position = ids is None and not is_frame(X)
            if ids is None:
                ids = range(len(X)) if self._by_position else _index_ids(X)
            return self._learn(X, y, ids)
        except ConfigError as error:
            raise ValueError(str(error)) from None

    def add(self, X: Any, y: Any, ids: Iterable[Any]) -> Self:
        """Add records, or replace those with these ids."""
        check_is_fitted(self)
        return self._learn(*self._checked(X, y, reset=False), ids)

    def delete(self, ids: Iterable[Any]) -> Self:
        """Unlearn records. It warns of any ids that it does not hold."""
        check_is_fitted(self)
        keys = dict.fromkeys(_canonical(ids))
        if self._by_position:
            warnings.warn(
                "`fit` got an array and no `ids`, so these are taken for positions in it. An "
                "earlier step of a Pipeline drops a frame's index: give `fit` its `ids`",
                stacklevel=2,
            )
        if unknown := sum(key not in self._local for key in keys):
            warnings.warn(f"{unknown} of the {len(keys)} ids were not held", stacklevel=2)
        self._local.change(keys)
        return self

    @property
    def model_(self) -> Model:
        """The latest release. A classifier's classes are their places in `classes_` here."""
        return self._local.model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_local")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _label_keys(self, y: Any) -> dict[str, Any]:
        raise NotImplementedError

    def _labels(self, y: Any) -> list[Any]:
        raise NotImplementedError

    def _checked(self, X: Any, y: Any, *, reset: bool) -> tuple[Any, Any]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        X = self._checked_rows(X, reset=reset)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_consistent_length(X, y)
        return X, y

    def _checked_rows(self, X: Any, *, reset: bool) -> Any:
        """A frame keeps its types. Anything else must be numbers."""
        if is_frame(X) and X.size:
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")

    @property
    def _names(self) -> list[str]:
        numbered = (f"x{place}" for place in range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", numbered))

    def _proposed(self, X: Any) -> dict[str, Any]:
        try:
            table = table_of(self._names, _cells(X))
            features, notes = propose_features(table, self.method)
        except FileError as error:
            raise ValueError(f"{error} (n_samples = {len(X)}). Give `features`.") from None
        for note in notes:
            warnings.warn(f"{note} Give `features` to choose for yourself.", stacklevel=3)
        return features

    def _records(self, X: Any) -> list[dict[str, Any]]:
        """NaN is always a missing value here, as it is everywhere in scikit-learn."""
        return list(all_good(read_cells(self._names, _cells(X), self.config_.columns)))

    def _learn(self, X: Any, y: Any, ids: Iterable[Any]) -> Self:
        if not len(keys := _canonical(ids)) == len(set(keys)) == len(X):
            raise ValueError("give `ids` that differ, one for each row of X")
        records = (
            r | {_LABEL: label} for r, label in zip(self._records(X), self._labels(y), strict=True)
        )
        self._local.change(dict(zip(keys, records, strict=True)))
        return self

    def _to_predict(self, X: Any) -> list[dict[str, Any]]:
        check_is_fitted(self)
        return self._records(self._checked_rows(X, reset=False))


@dataclass(kw_only=True, repr=False, eq=False)
class UnlearningClassifier(ClassifierMixin, _Unlearning):  # type: ignore[misc]
    """Predicts a class from a noised release, or from trees. See docs/guides/scikit-learn.md."""

    threshold: float | None = None

    def predict(self, X: Any) -> Any:
        records = self._to_predict(X)
        return self.classes_[self.model_.predict(records)]

    def predict_proba(self, X: Any) -> Any:
        records = self._to_predict(X)
        return self.model_.predict_proba(records)

    def _label_keys(self, y: Any) -> dict[str, Any]:
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if (count := len(self.classes_)) < 2:
            raise ValueError("y has only one class, and two or more are needed")
        keys: dict[str, Any] = {"label": {"column": _LABEL, "classes": list(range(count))}}
        if self.method != "boosting":
            keys["loss"] = self.loss or ("logistic" if count == 2 else "softmax")
        return keys if self.threshold is None else keys | {"threshold": self.threshold}

    def _labels(self, y: Any) -> list[Any]:
        places = {value: place for place, value in enumerate(self.classes_.tolist())}
        if not places.keys() >= set(labels := y.tolist()):
            raise ValueError("y has a class that `fit` did not see")
        return [places[label] for label in labels]


@dataclass(kw_only=True, repr=False, eq=False)
class UnlearningRegressor(RegressorMixin, _Unlearning):  # type: ignore[misc]
    """Predicts a number within `label_range`. See docs/guides/scikit-learn.md."""

    label_range: tuple[float, float] | None = None

    def predict(self, X: Any) -> Any:
        records = self._to_predict(X)
        return self.model_.predict(records)

    def _label_keys(self, y: Any) -> dict[str, Any]:
        span = _range_of(self._labels(y)) if self.label_range is None else self.label_range
        label = {"column": _LABEL, "range": span}
        return {"label": label} | (
            {} if self.method == "boosting" else {"loss": self.loss or "ridge"}
        )

    def _labels(self, y: Any) -> list[Any]:
        return list(check_array(y, ensure_2d=False, dtype=np.float64, input_name="y").tolist())


def _cells(X: Any) -> Iterable[Cells]:
    return frame_cells(X) if is_frame(X) else X.tolist()


def _range_of(labels: list[float]) -> tuple[float, float]:
    """As `init` takes it: rounded, and without the outermost few."""
    inner = Column(labels, range(len(labels)), crowd_size(len(labels))).inner().values
    if not inner or inner[0] == inner[-1]:
        raise ValueError(f"y hardly varies (n_samples = {len(labels)}); give `label_range`")
    return rounded_range(inner[0], inner[-1])


def _index_ids(X: Any) -> list[str]:
    try:
        return _canonical(X.index)
    except ValueError as error:
        raise ValueError(f"the frame's index cannot be its ids, as {error}; give `ids`") from None


def _canonical(ids: Iterable[Any]) -> list[str]:
    if isinstance(ids, str | bytes):
        raise TypeError("give a list of ids, such as [id]")
    try:
        keys = msgspec.convert(list(map(sendable, ids)), list[Key])
    except msgspec.ValidationError:
        raise ValueError(f"each id {KEY_RULE}") from None
    if any(map(is_blank, keys)):
        raise ValueError("an id is blank")
    return list(map(canonical, keys))
