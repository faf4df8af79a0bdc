"""A toy family with a config, a release and a guarantee of its own: a table of majority votes."""

from collections import Counter

import numpy as np

from unlearnd.learning.encoding.values import Labels, read_number
from unlearnd.learning.learner import Family, Predictor, Vitals
from unlearnd.schemas.config import ModelConfig
from unlearnd.schemas.outputs import Guarantee, Release


class LookupConfig(ModelConfig, frozen=True, kw_only=True):
    by: str  # a numeric feature
    step: float = 10  # the width of a table's cell


class LookupGuarantee(Guarantee, frozen=True, kw_only=True):
    basis: str


class LookupRelease(Release, frozen=True, kw_only=True, tag="release"):
    guarantee: LookupGuarantee
    by: str
    step: float
    votes: dict[int, int]  # each cell's class, by its place in the label's list


def _cell(record, by, step):
    return int(read_number(by, record.get(by, 0)) // step)


class LookupLearner:
    def __init__(self, config, seed):
        self._config, self._labels, self._examples = config, Labels(config.label), {}
        self.guarantee = LookupGuarantee(
            method="lookup", epsilon=0, delta=0, noise=0, scope="all", private=False, basis="counts"
        )

    def encode(self, record):
        label = self._labels.read(record.get(self._config.label.column))
        return _cell(record, self._config.by, self._config.step), int(label)

    def apply(self, changes):
        self._examples = {id: e for id, e in (self._examples | changes).items() if e is not None}

    def retrain(self):
        self._examples = dict(sorted(self._examples.items()))

    def train_throwaway(self):
        self._votes()

    def release_fields(self):
        return {"by": self._config.by, "step": self._config.step, "votes": self._votes()}

    def can_score(self, release):
        return isinstance(release, LookupRelease)

    def excess_loss(self, release):
        examples = self._examples.values()
        excess = _mistakes(release.votes, examples) - _mistakes(self._votes(), examples)
        return excess / max(len(examples), 1)

    def prediction_error(self, release, examples):
        return _mistakes(release.votes, examples)

    def vitals(self):
        return Vitals()

    def take_notices(self):
        return []

    def _votes(self):
        counts = Counter(self._examples.values())
        rarest_first = sorted(counts, key=lambda example: (counts[example], example))
        return dict(sorted(dict(rarest_first).items()))


def _mistakes(votes, examples):
    return sum(votes.get(cell, 0) != label for cell, label in examples)


class LookupPredictor(Predictor):
    def predict(self, records):
        release = self.release
        cells = (_cell(record, release.by, release.step) for record in records)
        return np.array([release.label.classes[release.votes.get(cell, 0)] for cell in cells])


LOOKUP = Family(
    methods=("lookup",),
    config=LookupConfig,
    release=LookupRelease,
    guarantee=LookupGuarantee,
    learner=LookupLearner,
    predictor=LookupPredictor,
    exact=True,
)
