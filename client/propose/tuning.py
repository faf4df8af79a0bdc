"""Cross-validates `l2`, with the learner and the noise that the service will use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax

from unlearnd.learning import Unlearner
from unlearnd.learning.convex.config import ConvexConfig
from unlearnd.learning.encoding.encoder import Encoder
from unlearnd.learning.learner import Uncertified

FEWEST_ROWS = 20
_CANDIDATES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)


@dataclass(frozen=True)
class Trial:
    """How one `l2` did on rows that it was not trained on."""

    l2: float
    score: float  # accuracy, or R² for a regression
    loss: float  # log loss or squared error, as a share of a constant guess's

    def is_close_to(self, other: "Trial") -> bool:
        # Accuracy alone cannot tell models apart when one class is rare.
        return self.score >= other.score - 0.002 and self.loss <= other.loss + 0.02


@dataclass(frozen=True)
class Tuning:
    chosen: Trial
    measure: str  # what the scores are
    constant: float  # the score of always guessing the commonest class, or the mean

    def __str__(self) -> str:
        form = ".1%" if self.measure == "accuracy" else ".3f"
        return (
            f"Cross-validated {self.measure}: {self.chosen.score:{form}}; "
            f"a constant guess gets {self.constant:{form}}."
        )


def tune(config: ConvexConfig, records: Sequence[Mapping[str, Any]]) -> Tuning:
    """Pick the largest power of ten that is close to the best: a larger `l2` unlearns faster."""
    encoder = Encoder(config.columns, config.label)
    X, y = encoder.stack([encoder.encode(record) for record in records])
    trials: list[Trial] = []
    for l2 in _CANDIDATES:
        try:
            scores = _held_out_scores(config, l2, X, y)
        except Uncertified:  # too small for this data, so the service would withdraw it too
            break
        trials.append(Trial(l2, *(_classify if config.label.classes else _regress)(scores, y)))
        if len(trials) > 2 and trials[-2].is_close_to(trials[-1]):
            break  # the smaller values are the slow ones
    best = min(trials, key=lambda trial: trial.loss)
    chosen = next(trial for trial in trials if trial.is_close_to(best))
    if config.label.classes:
        return Tuning(chosen, "accuracy", np.bincount(y).max() / len(y))
    return Tuning(chosen, "R²", 0.0)


def _held_out_scores(config: ConvexConfig, l2: float, X: Any, y: Any) -> Any:
    classes = len(config.label.classes or ())
    folds = np.random.default_rng(0).permutation(len(y)) % (5 if len(y) < 10_000 else 3)
    scores = np.zeros((len(y), classes) if config.loss == "softmax" else len(y))
    for fold in np.unique(folds):
        held = folds == fold
        model = Unlearner(
            loss=config.loss or "ridge", l2=l2, classes=classes or None, seed=int(fold)
        )
        model.fit(X[~held], y[~held])
        scores[held] = X[held] @ model.release().T
    return scores


def _classify(scores: Any, y: Any) -> tuple[float, float]:
    if scores.ndim == 1:
        scores = np.column_stack([np.zeros(len(y)), scores])
    loss = -log_softmax(scores, axis=1)[np.arange(len(y)), y].mean()
    constant = -np.log(np.bincount(y)[y] / len(y)).mean()
    return float(np.mean(scores.argmax(axis=1) == y)), float(loss / max(constant, 1e-9))


def _regress(scores: Any, y: Any) -> tuple[float, float]:
    unexplained = float(np.mean((np.clip(scores, -1, 1) - y) ** 2) / max(y.var(), 1e-9))
    return 1 - unexplained, unexplained
