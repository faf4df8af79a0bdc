"""Predicts from a release, with no service and no broker."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from unlearnd.client.frames import frame_records, is_frame
from unlearnd.learning.features import Encoder
from unlearnd.learning.littlestone.predict import predict_rule
from unlearnd.schemas.errors import RecordError, UnlearndError
from unlearnd.schemas.features import Class
from unlearnd.schemas.outputs import Release

__all__ = ["Model", "frame_records"]

Records: TypeAlias = Any  # dicts or a pandas frame; naming the frame's type would need pandas


class Model:
    """One published version of a model.

    Its methods take a list of dicts and return a numpy array, or take a pandas frame and return
    pandas with the same index. An absent field is a missing value; one of the wrong type raises
    `RecordError`.
    """

    def __init__(self, release: Release) -> None:
        self.release = release

    def __repr__(self) -> str:
        return f"<Model {self.release.model!r}, version {self.version}>"

    @property
    def version(self) -> int:
        return self.release.version

    @property
    def classes(self) -> tuple[Class, ...] | None:
        """The columns of `predict_proba`; None for a regression."""
        return self.release.label.classes

    def predict(self, records: Records) -> Any:
        """A class for each record, or a number within the label's range."""
        if self.release.rule is not None:
            predictions = np.asarray(predict_rule(self.release, self._dicts(records)))
        elif self.classes:
            predictions = self._encoder.decode(self._probabilities(records).argmax(axis=1))
        else:
            predictions = self._encoder.decode(self._scores(records))
        if not is_frame(records):
            return predictions
        import pandas

        return pandas.Series(predictions, index=records.index, name="prediction")

    def predict_proba(self, records: Records) -> Any:
        """Each record's probability of each of `classes`."""
        if not self.classes or self.release.rule is not None:
            raise UnlearndError(f"{self.release.model!r} gives no probabilities; use predict")
        probabilities = self._probabilities(records)
        if not is_frame(records):
            return probabilities
        import pandas

        return pandas.DataFrame(probabilities, index=records.index, columns=self.classes)

    def count_unlisted(self, records: Records) -> dict[str, int]:
        """For each category feature, how many of the records hold a value that it does not list."""
        return self._encoder.count_unlisted(self._rows(records))

    def to_sklearn(self) -> Any:
        """A fitted scikit-learn pipeline that takes the same records and predicts the same."""
        if self.release.rule is not None:
            raise UnlearndError(f"{self.release.model!r} is a rule, not a linear model")
        try:
            from sklearn.pipeline import Pipeline
            from sklearn.preprocessing import FunctionTransformer
        except ImportError:
            raise UnlearndError("to_sklearn needs `pip install 'unlearnd[sklearn]'`") from None
        estimator = self._classifier() if self.classes else self._regressor()
        return Pipeline([("encode", FunctionTransformer(self._rows)), ("model", estimator)])

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.release.features, self.release.label)

    @cached_property
    def _theta(self) -> NDArray[np.float64]:
        return np.array(self.release.coefficients, np.float64)

    def _dicts(self, records: Records) -> Iterable[Mapping[str, Any]]:
        if isinstance(records, Mapping):
            raise TypeError("give a list of records, such as [record]")
        if not is_frame(records):
            return cast(Iterable[Mapping[str, Any]], records)
        for feature in self.release.features:
            if feature.name not in map(str, records.columns):
                raise RecordError(
                    feature.name, "is not a column; if it is unknown, fill it with None"
                )
        return frame_records(records)

    def _rows(self, records: Records) -> Any:
        return self._encoder.transform(self._dicts(records))

    def _scores(self, records: Records) -> NDArray[np.float64]:
        return np.asarray(self._rows(records) @ self._theta.T)

    def _probabilities(self, records: Records) -> NDArray[np.float64]:
        scores = self._scores(records)
        if scores.ndim == 1:
            return np.column_stack([expit(-scores), expit(scores)])
        return np.asarray(softmax(scores, axis=1))

    def _classifier(self) -> Any:
        from sklearn.linear_model import LogisticRegression

        weights = np.atleast_2d(self._theta)
        classifier = LogisticRegression(fit_intercept=False)
        # scikit-learn keeps one row for two classes, whatever the loss.
        classifier.coef_ = np.diff(weights, axis=0) if len(weights) == 2 else weights.copy()
        classifier.intercept_ = np.zeros(len(classifier.coef_))
        classifier.classes_ = self._encoder.decode(np.arange(max(len(weights), 2)))
        classifier.n_features_in_ = self._encoder.width
        return classifier

    def _regressor(self) -> Any:
        from sklearn.compose import TransformedTargetRegressor

        regressor = TransformedTargetRegressor(
            func=np.asarray, inverse_func=self._encoder.decode, check_inverse=False
        )
        regressor.fit(np.zeros((1, self._encoder.width)), [0.0])  # only to make its parts
        regressor.regressor_.coef_ = self._theta.copy()
        return regressor
