import gc
import random
import sys
import tracemalloc

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from support import adult
from support.optimum import optimum
from support.releases import release_of
from unlearnd.client.config_file import parse_config
from unlearnd.learning.convex.learner import ConvexLearner
from unlearnd.learning.convex.rows import PackedRows
from unlearnd.learning.encoding.encoder import Encoder
from unlearnd.learning.encoding.examples import unpack
from unlearnd.schemas.errors import ConfigError

LABELS = {
    "logistic": "classes = [0, 1]",
    "softmax": "classes = [0, 1, 2]",
    "ridge": "range = [0, 2]",
    "huber": "range = [0, 2]",
}
EVERY_KIND = """
a = { range = [0, 1] }
b = { categories = ["p", "q", "r"] }
c = { knots = [0, 0.3, 1] }
d = { vector = 2 }
e = { text = 3 }
f = { dates = ["2020-01-01", "2020-01-28"] }
"""
PRIVACY = "privacy = { epsilon = 1.0, delta = 1e-6, releases = 10, records = 30000 }"


def configure(loss="logistic", settings="", features=EVERY_KIND, label=None):
    return parse_config(
        f'[models.m]\nloss = "{loss}"\nlabel = {{ column = "y", {label or LABELS[loss]} }}\n'
        f"{settings}\n[models.m.features]\n{features}"
    ).models["m"]


def key(number):
    return random.Random(number).randbytes(16)


def examples(learner, count, loss="logistic"):
    def record(draw):
        y = draw.randrange(2 if loss == "logistic" else 3)
        return {
            "a": draw.random() / 2 + y / 4,
            "b": draw.choices(["p", "q", "r", "s", None], [30, 20, 1 + y, 1, 1])[0],
            "c": draw.random(),
            "d": [draw.gauss(y, 1), draw.gauss()],
            "e": " ".join(draw.sample("abcdefg", 2)),
            "f": f"2020-01-{draw.randint(10, 28)}",
            "y": y,
        }

    return {key(i): learner.encode(record(random.Random(i))) for i in range(count)}


def stack(config, held):
    return Encoder(config.columns, config.label).stack(list(held.values()))


def test_packed_rows_retrain_as_a_fresh_start_does_bit_for_bit():
    config = parse_config(adult.section()).models["income"]
    used, fresh = ConvexLearner(config), ConvexLearner(config)
    held = {key(i): used.encode(record) for i, record in enumerate(adult.records()[:2000])}
    used.apply(held)
    for id in list(held)[:100]:
        used.apply({id: None})
        del held[id]
    used.retrain()
    fresh.apply(held)
    assert isinstance(used.model.rows, PackedRows)
    assert np.array_equal(used.model.secret(), fresh.model.secret())


def test_adult_after_5000_deletions():
    config = parse_config(adult.section()).models["income"]
    learner = ConvexLearner(config, seed=0)
    held = {key(i): learner.encode(record) for i, record in enumerate(adult.records())}
    learner.apply(held)
    for id in sorted(held)[:5000]:
        learner.apply({id: None})
        del held[id]
    peer = LogisticRegression(C=1e4 / len(held), fit_intercept=False, solver="newton-cholesky")
    best = peer.set_params(tol=1e-10).fit(*stack(config, held)).coef_[0]
    vitals = learner.vitals()
    assert np.linalg.norm(learner.model.secret() - best) <= vitals.distance_bound < vitals.tolerance
    assert vitals.full_passes < 25
    test = [learner.encode(record) for record in adult.records("test")]
    assert learner.prediction_error(release_of(config, learner), test) / len(test) <= 0.16


def test_the_bound_holds_with_what_the_encoding_adds_to_it(loss):
    config = configure(loss, "l2 = 1e-3")
    learner, best = ConvexLearner(config), None
    held = examples(learner, 400, loss)
    learner.apply(held)
    for id in sorted(held, key=lambda id: unpack([held[id]]).y[0])[:40]:
        learner.apply({id: None})
        del held[id]
        best = optimum(loss, *stack(config, held), 1e-3, start=best)
        assert (
            np.linalg.norm(learner.model.secret() - best) <= learner.vitals().distance_bound + 1e-8
        )


def test_no_encoded_row_exceeds_the_row_limits():
    config = configure()
    learner = ConvexLearner(config)
    X, _ = stack(config, examples(learner, 2000))
    limits = learner.model.method.settings.row_limits
    for weights in [*np.eye(X.shape[1]), *np.random.default_rng(0).random((200, X.shape[1])) ** 3]:
        assert (np.abs(X) @ weights).max() <= limits.largest_score(weights) * (1 + 1e-12)


@pytest.mark.parametrize("features", [EVERY_KIND, "e = { text = 4096 }"], ids=["dense", "sparse"])
def test_retraining_equals_a_fresh_start_bit_for_bit(loss, features):
    config = configure(loss, features=features)
    used, fresh = ConvexLearner(config), ConvexLearner(config)
    pool = examples(used, 1500, loss)
    ids = list(pool)
    for start in range(0, 1500, 100):
        used.apply({id: pool[id] for id in ids[start : start + 100]})
        used.apply({ids[start]: None, ids[start + 1]: pool[ids[start + 2]], key(-5000): None})
        pool[ids[start + 1]] = pool[ids[start + 2]]
        del pool[ids[start]]
        used.release()
    fresh.apply(dict(reversed(pool.items())))
    assert used.model.secret().tobytes() != fresh.model.secret().tobytes()
    used.retrain()
    for _ in range(3):  # the rest of the state shows in what later deletions do
        assert used.model.secret().tobytes() == fresh.model.secret().tobytes()
        change = {pool.popitem()[0]: None}
        used.apply(change)
        fresh.apply(change)


def test_loading_in_many_bursts_takes_one_solve():
    learner = ConvexLearner(configure())
    pool = list(examples(learner, 3000).items())
    learner.apply(dict(pool[:10]))
    passes = learner.vitals().full_passes
    for start in range(10, 3000, 10):
        learner.apply(dict(pool[start : start + 10]))
    assert learner.vitals().full_passes == passes
    learner.release()
    assert passes < learner.vitals().full_passes < passes + 15


def test_work_in_slices_gives_the_same_model_bit_for_bit(monkeypatch):
    def secrets():
        learner = ConvexLearner(configure())
        pool = dict(reversed(examples(learner, 1000).items()))
        learner.apply(pool)
        loaded = learner.model.secret().tolist()
        learner.apply(dict.fromkeys(list(pool)[:300]))
        learner.apply(dict(list(pool.items())[:100]))
        learner.retrain()
        return loaded, learner.model.secret().tolist(), learner.model.rows.ids

    at_once = secrets()
    monkeypatch.setattr("unlearnd.learning.convex.in_turns._TURN", 70)
    monkeypatch.setattr("unlearnd.learning.convex.in_turns._FEW", 100)
    assert secrets() == at_once


def test_memory_is_small_for_each_record_and_flat_over_events():
    config = configure(features=EVERY_KIND.replace("text = 3", "text = 30"))
    learner, earlier = ConvexLearner(config), ConvexLearner(config)
    pool = examples(learner, 1000)

    def churn(learner):
        for id in list(pool)[:700]:
            learner.apply({id: None})
            learner.apply({id: pool[id]})

    earlier.apply(pool)
    churn(earlier)  # loading the compiled loops takes memory too
    tracemalloc.start()
    learner.apply(pool)
    sizes = []
    for _ in range(3):
        churn(learner)
        gc.collect()  # Python's free lists and its cache of names would count as ours
        sys._clear_type_cache()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] < 1000 * 2 * 8 * learner.model.rows.width
    assert sizes[-1] < 1.01 * sizes[-2]


def test_excess_loss_matches_an_independent_computation():
    config = configure()
    learner = ConvexLearner(config)
    held = examples(learner, 500)
    learner.apply(held)
    X, y = stack(config, held)
    release = release_of(config, learner)

    def objective(theta):
        return np.logaddexp(0, (1 - 2 * y) * (X @ theta)).mean() + 1e-4 / 2 * np.dot(theta, theta)

    expected = objective(release.coefficients) - objective(optimum("logistic", X, y, 1e-4))
    assert learner.excess_loss(release) == pytest.approx(expected, rel=1e-3)


def test_the_guarantee_has_the_defaults_and_is_void_with_a_seed():
    guarantee = ConvexLearner(configure()).guarantee
    assert (guarantee.noise, guarantee.scope, guarantee.certified) == (0.1, "all", True)
    assert ConvexLearner(configure("huber")).guarantee.noise == 0.01
    assert not ConvexLearner(configure(), seed=0).guarantee.certified


@pytest.mark.parametrize("features", [EVERY_KIND, "e = { text = 1100 }"], ids=["dense", "sparse"])
def test_a_private_model_divides_by_its_declared_size_and_always_draws_new_noise(features):
    config = configure(settings=f"l2 = 1e-3\n{PRIVACY}", features=features)
    learner = ConvexLearner(config, seed=0)
    assert learner.guarantee.noise == pytest.approx(0.449773458)
    assert learner.vitals().tolerance == pytest.approx(1 / (200 * 1e-3 * 30000))
    assert learner.release() != learner.release()
    held = examples(learner, 300)
    learner.apply(held)
    for _ in range(20):
        learner.apply({held.popitem()[0]: None})
    peer = LogisticRegression(C=1 / 30, fit_intercept=False, solver="newton-cg", tol=1e-10)
    best = peer.fit(*stack(config, held)).coef_[0]
    assert np.linalg.norm(learner.model.secret() - best) <= learner.vitals().tolerance


@pytest.mark.parametrize("features", ["e = { text = 33333 }", "e = { vector = 4000000000 }"])
def test_too_many_parameters_are_refused_at_once(features):
    with pytest.raises(ConfigError, match="limit is 100,000"):
        ConvexLearner(configure("softmax", features=features))


def test_four_rows_of_one_class_give_a_model_and_one_notice():
    config = configure(features="a = { range = [0, 1] }")
    learner = ConvexLearner(config)
    held = {key(i): learner.encode({"a": i / 4, "y": 1}) for i in range(4)}
    learner.apply(held)
    assert learner.prediction_error(release_of(config, learner), list(held.values())) == 0
    assert "same class" in learner.take_notices()[0]
    learner.release()
    assert learner.take_notices() == []


def test_two_points_give_the_line_through_them():
    config = configure("ridge", features="a = { range = [0, 1] }", label="range = [0, 1]")
    learner = ConvexLearner(config, seed=0)
    learner.apply({key(i): learner.encode({"a": i, "y": i}) for i in range(2)})
    middle = [learner.encode({"a": 0.5, "y": 0.5})]
    assert learner.prediction_error(release_of(config, learner), middle) < 0.02


def test_timestamps_and_zip_codes_as_numbers_give_a_sane_model():
    features = "time = { range = [1.6e9, 1.8e9] }\nzip = { range = [0, 99999] }"
    config = configure("ridge", features=features, label="range = [9, 12]")
    learner = ConvexLearner(config, seed=0)
    records = [
        {"time": 1.6e9 + i * 2e6, "zip": i * 7919 % 99999, "y": 9 + i * 0.03} for i in range(100)
    ]
    records.append({"time": 1e300, "zip": -1e300, "y": 12})
    held = {key(i): learner.encode(record) for i, record in enumerate(records)}
    learner.apply(held)
    assert learner.prediction_error(release_of(config, learner), list(held.values())) / 101 < 0.05
