"""Time per deletion from boosted trees in parts, beside LightGBM's refit on all records.

Everything runs in this process on one thread. Exits with 1 if a target is missed.
"""

import sys
import time
from statistics import median

import lightgbm
import msgspec
import numpy as np
from deletion_data import proposed
from scipy.special import expit
from tables import header, row

from unlearnd.learning.boosting import training
from unlearnd.learning.boosting.config import BoostingConfig
from unlearnd.learning.boosting.learner import BoostingLearner
from unlearnd.schemas.features import Feature, Label
from unlearnd.schemas.parts import part_of

DELETIONS, REFITS = 40, 3
SAME_COST = 1.15  # the most that two deletion times may differ by, for the machine's drift


def synthetic(count):
    """Twenty Gaussian columns, whose label depends on their sum, products and squares."""
    random, names = np.random.default_rng(0), [f"x{column}" for column in range(20)]
    X = random.standard_normal((count, 20))
    scores = X[:, :8].sum(axis=1) / 2 + (X[:, 8:12] * X[:, 12:16]).sum(axis=1) + X[:, 16] ** 2 - 1
    config = BoostingConfig(
        method="boosting",
        label=Label(column="y", classes=(False, True)),
        features=dict.fromkeys(names, Feature(range=(-4, 4))),
    )
    rows = zip(X, (random.random(count) < expit(scores)).tolist(), strict=True)
    return config, (dict(zip(names, row.tolist(), strict=True), y=y) for row, y in rows)


class Model:
    def __init__(self, name, config, records, parts):
        self.name, self.config = name, config
        self.parts = [BoostingLearner(config) for _ in range(parts)]
        self.examples = list(map(self.parts[0].encode, records))
        for id, example in enumerate(self.examples):
            self._part(id).apply({id.to_bytes(16): example})
        self.deletions, self.refits = [], []

    def _part(self, id):
        return self.parts[part_of(id, len(self.parts), ignore_case=False)]

    def delete(self, id):
        """Up to the bytes of the new release."""
        started = time.perf_counter()
        (part := self._part(id)).apply({id.to_bytes(16): None})
        msgspec.json.encode(part.release_fields())
        self.deletions.append(time.perf_counter() - started)

    def refit(self):
        """The peer gets its matrix ready made, in the order that suits it best: sorted."""
        grid = self.parts[0].grid
        cells, y = self.parts[0].stack(sorted(self.examples))
        X, started = training.as_numbers(grid, cells), time.perf_counter()
        categorical = [place for place, column in enumerate(grid.columns) if column.categorical]
        data = lightgbm.Dataset(X, y, categorical_feature=categorical)
        lightgbm.train(training.parameters(self.config), data, self.config.boosting.trees)
        self.refits.append(time.perf_counter() - started)


def median_times(models):
    """Of each model's deletions and of its refits."""
    for id in range(DELETIONS):  # in turn, so that a drift of the machine falls on all alike
        for model in models:
            model.delete(id)
            if id % (DELETIONS // REFITS + 1) == 0:
                model.refit()
    return [(median(model.deletions), median(model.refits)) for model in models]


def main():
    models = [
        Model("Adult", *proposed(method="boosting"), 4),
        Model("Synthetic", *synthetic(101_562), 13),
        Model("Synthetic", *synthetic(1_000_000), 128),
    ]
    times = median_times(models)
    header("Data", "Records", "Parts", "A deletion", "Refit", "Speed-up")
    for model, (ours, theirs) in zip(models, times, strict=True):
        sizes = f"{len(model.examples):,}", len(model.parts)
        figures = f"{ours * 1e3:.0f} ms", f"{theirs:.3g} s", f"{theirs / ours:.1f}×"
        row(model.name, *sizes, *figures)
    on_adult, small, large = times
    fast = on_adult[1] >= 2.5 * on_adult[0] and large[1] >= 50 * large[0]
    sys.exit(not fast or large[0] > SAME_COST * small[0])


if __name__ == "__main__":
    main()
