"""Applies a released linear model to records."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from unlearnd.learning.convex.arrays import Array
from unlearnd.learning.encoding.encoder import Encoder
from unlearnd.learning.learner import Predictor, Records
from unlearnd.schemas.outputs import Release


class LinearPredictor(Predictor):
    def __init__(self, release: Release) -> None:
        super().__init__(release)
        self._encoder = Encoder(release.features, release.label)
        self._theta = np.array(release.coefficients, np.float64)

    def predict(self, records: Records) -> NDArray[Any]:
        if self.release.label.classes:
            return self._encoder.decode(self.predict_proba(records).argmax(axis=1))
        return self._encoder.decode(self._scores(records))

    def predict_proba(self, records: Records) -> NDArray[Any]:
        if not self.release.label.classes:
            return np.asarray(super().predict_proba(records))
        scores = self._scores(records)
        if scores.ndim == 1:
            return np.column_stack([expit(-scores), expit(scores)])
        return np.asarray(softmax(scores, axis=1))

    def sklearn_estimator(self) -> Any:
        return self._classifier() if self.release.label.classes else self._regressor()

    def _scores(self, records: Records) -> Array:
        return np.asarray(self._encoder.transform(records) @ self._theta.T)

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
