"""Models with crosses: their rows, and their certificate against an independent optimum."""

from fractions import Fraction

import numpy as np
import pytest

from support import houses
from support.optimum import optimum
from unlearnd.client.config_file import parse_config
from unlearnd.learning.convex.learner import ConvexLearner, encoder_of
from unlearnd.learning.convex.rows import PackedRows, SparseRows
from unlearnd.learning.convex.trackers import Anchored
from unlearnd.learning.encoding.encoder import Encoder
from unlearnd.learning.encoding.examples import unpack

WIDE = 17  # knots


def pool(learner, count):
    records = enumerate(houses.records(count))
    return {number.to_bytes(4): learner.encode(record) for number, record in records}


def test_a_cross_is_the_outer_product_of_its_blocks_after_the_features():
    config, records = houses.config(), [*houses.records(200), {}]
    plain, crossed = Encoder(config.columns, config.label), encoder_of(config)
    rows = plain.transform(records) / plain.scale
    blocks = {block.name: rows[:, block.slice] for block in plain.blocks}
    products = [np.einsum("ni,nj->nij", blocks[a], blocks[b]) for a, b in config.crosses]
    expected = [rows[:, :-1], *(p.reshape(len(rows), -1) for p in products), rows[:, -1:]]
    X = crossed.transform(records)
    np.testing.assert_allclose(X, np.hstack(expected) * (1 - 1e-9) / 10**0.5, atol=1e-15)
    assert X.shape[1] == config.parameters


def test_no_crossed_row_is_longer_than_one_or_exceeds_the_row_limits():
    config = houses.config()
    fullest = {"east": 0, "north": 16, "area": 1e9, "built": "1900-01-01", "kind": "flat"}
    X = encoder_of(config).transform([fullest, *houses.records(300)])
    assert 0.999999 < max(sum(Fraction(entry) ** 2 for entry in row) for row in X) <= 1
    limits = ConvexLearner(config).model.method.settings.row_limits
    for weights in [*np.eye(X.shape[1]), *np.random.default_rng(0).random((200, X.shape[1])) ** 3]:
        assert (np.abs(X) @ weights).max() <= limits.largest_score(weights) * (1 + 1e-12)


@pytest.mark.parametrize(
    ("loss", "knots"),
    [("softmax", 4), ("logistic", 4), ("logistic", WIDE), ("ridge", WIDE), ("huber", WIDE)],
)
def test_the_bound_holds_through_deletions_bursts_and_replacements(loss, knots):
    config = houses.config(loss, f"l2 = 1e-4\n{houses.CROSSES}", knots)
    learner, best = ConvexLearner(config), None
    spare = pool(learner, 1100)
    held = {id: spare.pop(id) for id in list(spare)[:700]}
    learner.apply(held)
    for leaving, coming in [(1, 0)] * 4 + [(5, 0), (0, 3), (1, 0), (2, 2), (280, 300), (1, 0)]:
        changes = dict.fromkeys(sorted(held, key=lambda id: unpack([held[id]]).y[0])[:leaving])
        changes |= dict(spare.popitem() for _ in range(coming))
        if leaving and coming:
            changes[next(iter(held))] = spare.popitem()[1]
        learner.apply(changes)
        held = {id: example for id, example in (held | changes).items() if example is not None}
        best = optimum(loss, *encoder_of(config).stack(list(held.values())), 1e-4, start=best)
        distance, vitals = np.linalg.norm(learner.model.secret() - best), learner.vitals()
        assert distance <= vitals.distance_bound + 1e-8 < vitals.tolerance
    rows = learner.model.rows
    assert (isinstance(rows, PackedRows) and rows.width > 256) == (knots == WIDE)
    assert isinstance(learner.model.method._tracker, Anchored)


def test_a_wide_model_deletes_without_passes_and_retrains_as_a_fresh_start_does():
    config = houses.config(knots=WIDE)
    used, fresh = ConvexLearner(config), ConvexLearner(config)
    used.apply(held := pool(used, 1500))
    passes = used.vitals().full_passes
    for _ in range(100):
        used.apply({held.popitem()[0]: None})
    assert used.vitals().full_passes == passes
    used.retrain()
    fresh.apply(dict(reversed(held.items())))
    assert used.model.secret().tobytes() == fresh.model.secret().tobytes()


@pytest.mark.parametrize("settings", ["", 'method = "descent"\nl2 = 0.01'])
def test_a_wide_model_of_few_records_is_certified_without_a_hessian(settings):
    config = houses.config("logistic", f"{settings}\n{houses.CROSSES}", WIDE)
    learner = ConvexLearner(config)
    learner.apply(held := pool(learner, 60))
    learner.apply({held.popitem()[0]: None, held.popitem()[0]: None})
    X, y = encoder_of(config).stack(list(held.values()))
    distance = np.linalg.norm(learner.model.secret() - optimum("logistic", X, y, config.l2 or 1e-4))
    assert distance <= learner.vitals().tolerance


@pytest.mark.parametrize(
    "more", ["", "features.t = { text = 512 }", 'features.t.text = 512\ncrosses = [["a", "b"]]']
)
def test_wide_rows_without_crosses_or_with_text_are_not_padded(more):
    config = parse_config(f"""
        [models.m]
        loss = "ridge"
        label = {{ column = "y", range = [0, 1] }}
        features.a.range = [0, 1]
        features.b.range = [0, 1]
        features.c.categories = {list(range(1100))}
        {more}
    """).models["m"]
    assert type(ConvexLearner(config).model.rows) is SparseRows
