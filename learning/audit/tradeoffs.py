"""Accuracy and time per deletion, for settings around the config's own."""

from dataclasses import dataclass, replace

import msgspec
import numpy as np

from unlearnd.learning.arrays import Array
from unlearnd.learning.audit.lab import Lab
from unlearnd.learning.audit.subject import Subject, adding
from unlearnd.learning.learner import Uncertified
from unlearnd.learning.rows import Batch
from unlearnd.schemas.config import ModelConfig
from unlearnd.schemas.errors import ConfigError

# Factors on (l2, noise), the quickest first in case time runs out.
_FACTORS = [(l2, noise) for l2 in (1, 10, 100, 0.1) for noise in (1, 10, 0.1)]
_DELETIONS = 300
_RELEASES = 10


@dataclass(frozen=True)
class Setting:
    l2: float
    noise: float
    score: float  # the mean over several releases, on records held out from training
    score_without_noise: float
    deletion_seconds: float  # the mean, with its certificate
    training_seconds: float


@dataclass(frozen=True)
class Tradeoffs:
    measure: str  # "accuracy" or "R²"
    constant_guess: float  # the score of a model that knows nothing
    held_out: int
    settings: list[Setting]  # the config's own comes first


def measure_tradeoffs(lab: Lab) -> Tradeoffs:
    order = lab.random.permutation(len(lab.records.y))
    test, train = lab.select(order[: len(order) // 5]), lab.select(order[len(order) // 5 :])
    settings: list[Setting] = []
    config = lab.config
    for l2, noise in replace(lab, seconds=2 * lab.seconds).rounds(_FACTORS):
        if settings:
            own = settings[0]
            # A budget sets the least noise for each l2, so only l2 is left to choose.
            sigma = config.noise if config.privacy else own.noise * noise
            config = msgspec.structs.replace(config, l2=own.l2 * l2, noise=sigma, iterations=None)
            if config.privacy and noise != 1:
                continue
        try:
            settings.append(_try(lab, config, train, test))
        except (Uncertified, ConfigError):
            if not settings:
                raise
    if config.label.classes:
        commonest = np.bincount(train.y.astype(int)).argmax()
        return Tradeoffs("accuracy", float(np.mean(test.y == commonest)), len(test.y), settings)
    return Tradeoffs("R²", 0.0, len(test.y), settings)


def _try(lab: Lab, config: ModelConfig, train: Batch, test: Batch) -> Setting:
    subject, load, brief = (
        Subject(lab, config),
        adding(train),
        replace(lab, seconds=lab.seconds / 20),
    )
    started = lab.clock()
    subject.learner.apply(load)
    training = lab.clock() - started
    l2, sigma = subject.method.l2, subject.method.sigma
    again = dict([next(iter(load.items()))])
    draws = [subject.release(again if turn else None) for turn in brief.rounds(range(_RELEASES))]
    victims = lab.random.permutation(len(train.y))[: min(_DELETIONS, len(train.y) // 4)]
    started, count = lab.clock(), 0
    for place in brief.rounds(victims):
        subject.delete([train.ids[place]])
        count += 1
    deletion = (lab.clock() - started) / count
    noised = float(np.mean([_score(config, draw.published, test) for draw in draws]))
    return Setting(l2, sigma, noised, _score(config, draws[0].mean, test), deletion, training)


def _score(config: ModelConfig, theta: Array, test: Batch) -> float:
    scores = test.X @ theta.T
    if config.label.classes:
        return float(np.mean(test.y == (scores.argmax(axis=1) if scores.ndim > 1 else scores > 0)))
    return float(1 - np.mean((scores.clip(-1, 1) - test.y) ** 2) / max(test.y.var(), 1e-12))
