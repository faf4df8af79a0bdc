"""Cross-validates a config, with the learner and the noise that the service will use."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import msgspec
import numpy as np

from unlearnd.learning import measures
from unlearnd.learning.boosting.config import BoostingConfig
from unlearnd.learning.convex.arrays import Array, Matrix
from unlearnd.learning.convex.config import ConvexConfig
from unlearnd.learning.convex.learner import ConvexLearner, encoder_of
from unlearnd.learning.convex.noise import default_noise
from unlearnd.learning.encoding.examples import Example
from unlearnd.learning.measures import Hits, Values
from unlearnd.learning.scores import chosen_classes, probabilities

FEWEST_ROWS = 20
_NOISED_SCORES = 100_000  # a small sample is noised several times, to average the noise out


@dataclass(frozen=True)
class Validated:
    """Each row's score, from a model that was not trained on it."""

    config: ConvexConfig | BoostingConfig
    y: Values
    scores: Array

    def changed(self, **keys: float | None) -> Self:
        """With another `noise` or `threshold`, which need no new training."""
        return replace(self, config=msgspec.structs.replace(self.config, **keys))

    @property
    def score(self) -> float:
        """Accuracy, or R² for a regression."""
        if self.config.label.classes:
            return float(np.mean(self._predictions(0) == self._truth))
        return measures.r2(self._truth, self._predictions(0))

    @property
    def auc(self) -> float | None:
        """Only for two classes."""
        if len(self.config.label.classes or ()) != 2:
            return None
        return measures.auc(self._truth == 1, self._second_chances)

    @cached_property
    def losses(self) -> Array:
        """Each row's log loss or squared error, as a share of a constant guess's mean."""
        if self.config.label.classes:
            own = measures.log_losses(self._truth, probabilities(self._releases[0]))
            constant = -np.log(np.bincount(self.y)[self.y] / len(self.y)).mean()
        else:
            own, constant = (self._predictions(0) - self._truth) ** 2, self.y.var()
        return np.asarray(own.reshape(-1, len(self.y)).mean(axis=0) / max(constant, 1e-9))

    @property
    def rarer_class(self) -> tuple[int, float]:
        """Of two classes: its index, and its share of the rows."""
        second = float(self.y.mean())
        return (1, second) if second <= 0.5 else (0, 1 - second)

    @property
    def rarer_hits(self) -> Hits:
        """How well the rarer class is found."""
        table = measures.confusion_table(self._truth, self._predictions(0), 2)
        return Hits(*(part[self.rarer_class[0]] for part in Hits.by_class(table)))

    @property
    def best_threshold(self) -> float:
        """For the rarer class's F1, whose peak moves by chance when that class has few rows."""
        rarer, _ = self.rarer_class
        slack = min(1 / math.sqrt(np.sum(self.y == rarer)), 0.1)
        return measures.best_threshold(self._truth, self._second_chances, rarer, slack)

    @property
    def _second_chances(self) -> Array:
        return probabilities(self._releases[0])[:, 1]

    def _predictions(self, release: int) -> Values:
        scores = self._releases[release]
        if self.config.label.classes:
            return chosen_classes(scores, self.config.threshold)
        return np.asarray(scores.clip(-1, 1))

    @cached_property
    def _truth(self) -> Values:
        return self.y

    @cached_property
    def _releases(self) -> Array:
        return self.scores[None]


@dataclass(frozen=True)
class HeldOut(Validated):
    """Of a linear model. Its `scores` are before the noise, and its figures include it."""

    config: ConvexConfig
    X: Matrix
    folds: Values

    @property
    def noise(self) -> float:
        return self.config.noise or default_noise(bool(self.config.label.classes))

    @property
    def instability(self) -> float:
        """Between two releases: the share of classes that flip, or how far numbers move on
        average, as a share of the label's standard deviation."""
        first, second = self._predictions(0), self._predictions(1)
        if self.config.label.classes:
            return float(np.mean(first != second))
        return float(np.abs(first - second).mean() / max(self.y.std(), 1e-9))

    @cached_property
    def _truth(self) -> Values:
        return np.tile(self.y, math.ceil(_NOISED_SCORES / self.scores.size))

    @cached_property
    def _releases(self) -> Array:
        """The scores under two releases. Noise of σ on each weight moves a score by σ‖x‖."""
        rows = np.arange(len(self._truth)) % len(self.y)
        lengths = np.sqrt((self.X * self.X).sum(axis=1))[rows]
        noise = np.random.default_rng(0).normal(0, self.noise, (2, *self.scores[rows].shape))
        return np.asarray(self.scores[rows] + noise * lengths.reshape(-1, *[1] * (noise.ndim - 2)))


class Sample:
    """The records to validate on. A person's are in one fold, or a model could recognise them."""

    def __init__(self, records: Sequence[Mapping[str, Any]], owners: Sequence[Hashable]) -> None:
        self.records = records
        numbers = {owner: number for number, owner in enumerate(dict.fromkeys(owners))}
        self.owners = np.array([numbers[owner] for owner in owners])
        groups = self.owners if len(numbers) >= FEWEST_ROWS else np.arange(len(records))
        shuffled = np.random.default_rng(0).permutation(groups.max() + 1)[groups]
        self.folds = shuffled % (5 if len(records) < 10_000 else 3)
        self._encoded: dict[object, dict[bytes, Example]] = {}  # only the latest

    def by_id(self, config: ConvexConfig) -> dict[bytes, Example]:
        """As a learner takes them."""
        if (encoding := (config.columns, config.crosses)) not in self._encoded:
            examples = enumerate(map(encoder_of(config).encode, self.records))
            self._encoded = {encoding: {row.to_bytes(4): each for row, each in examples}}
        return self._encoded[encoding]

    def one_part(self, config: ConvexConfig) -> dict[bytes, Example]:
        return dict(list(self.by_id(config).items())[:: config.parts])

    def validate(self, config: ConvexConfig) -> HeldOut:
        """Raises `Uncertified` if the service would withdraw such a model."""
        examples = self.by_id(config)
        X, y = encoder_of(config).stack(list(examples.values()), csr=True)
        by_class = (len(config.label.classes or ()),) if config.loss == "softmax" else ()
        scores = np.zeros((len(y), *by_class))
        for fold in np.unique(self.folds):
            held = self.folds == fold
            others = list(compress(examples.items(), ~held))
            for part in range(config.parts):
                learner = ConvexLearner(config)
                learner.apply(dict(others[part :: config.parts]))
                scores[held] += X[held] @ learner.model.secret().T / config.parts
        return HeldOut(config, y, scores, X, self.folds)
