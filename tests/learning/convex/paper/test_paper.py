import math

import numpy as np
import pytest
from scipy import sparse

from unlearnd.learning.audit.reference import target
from unlearnd.learning.convex.losses import build_loss
from unlearnd.learning.convex.method import Settings
from unlearnd.learning.convex.noise import Noise
from unlearnd.learning.convex.paper import PAPER_METHODS, descent, distributed
from unlearnd.learning.convex.rows import Batch, DenseRows, SparseRows
from unlearnd.learning.learner import Uncertified
from unlearnd.schemas.errors import ConfigError

LOSSES = ["logistic", "softmax", "ridge", "huber"]
WIDTH = 4


class Spy(Noise):
    """Sees what `perfect` throws away."""

    def add(self, theta, sigma):
        self.unnoised = theta.copy()
        return super().add(theta, sigma)


class Bench:
    """A method and its rows. The last column is flat, where descent is at its slowest."""

    def __init__(self, name, loss="logistic", records=100, rows=DenseRows, **settings):
        self.random = np.random.default_rng(0)
        self.loss, self.rows, self.next_id = loss, rows(WIDTH), 0
        settings = Settings(loss=build_loss(loss, 3, huber_width=0.5), seed=1, **settings)
        self.method = PAPER_METHODS[name](settings, self.rows)
        self.method.noise = Spy(2)
        self.rows.add(self.batch(records))
        self.method.train()

    def batch(self, count, outliers=False):
        X = self.random.normal(size=(count, WIDTH)) * [1, 1, 1, 0]
        X /= np.linalg.norm(X, axis=1, keepdims=True)
        y = X[:, 0] if self.loss in ("ridge", "huber") else (X[:, 0] > 0).astype(float)
        if outliers:
            X, y = np.eye(WIDTH)[[-1] * count], np.ones(count)
        self.next_id += count
        return Batch(range(self.next_id - count, self.next_id), X, y)

    def change(self, delete=(), add=0, outliers=False):
        removed, added = self.rows.remove(list(delete)), self.batch(add, outliers)
        self.rows.add(added)
        self.method.update(removed, added)

    def distance(self):
        self.method.release()
        retrained = target(self.method, self.rows.take(self.rows.ids))
        return np.linalg.norm(self.method.noise.unnoised - retrained)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("name", PAPER_METHODS)
def test_the_theorems_distance_holds_after_every_update(name, loss):
    records = 49 if name == "distributed" else 1000
    bench = Bench(name, loss, records, l2=0.1, noise=0.05, radius=3.0)
    method = bench.method
    for step in range(16):
        newest = max(bench.rows.ids)
        match step % 4:
            case 0:
                bench.change(add=1, outliers=True)
            case 1:
                bench.change(delete=[newest])
            case 2:
                bench.change(delete=[bench.random.choice(bench.rows.ids).item()])
            case 3:
                bench.change(delete=[newest], add=1)
        theorem = method.theorem
        invariant = theorem.tolerance(method.sigma if name == "perfect" else theorem.sigma)
        assert bench.distance() <= method.bound <= method.tolerance
        assert bench.distance() <= invariant
    assert method.retrains <= 9, "the updates were hardly tested"


@pytest.mark.parametrize("name", PAPER_METHODS)
def test_the_distance_fails_with_half_of_the_steps(name, monkeypatch):
    real = descent.descend

    def lazy(theorem, loss, X, y, start, steps, models=1):
        return real(theorem, loss, X, y, start, min(steps, theorem.iterations) // 2, models)

    bench = Bench(name, records=400, l2=0.05, noise=1e-4 if name != "regularized-weak" else 0.1)
    module = distributed if name == "distributed" else descent
    monkeypatch.setattr(module, "descend", lazy if "weak" not in name else lambda *a: a[4])
    bench.change(add=1, outliers=True)
    assert bench.distance() > bench.method.bound


def test_a_long_slide_to_half_the_records_stays_within_the_invariant():
    bench = Bench("descent", records=200, l2=0.05, iterations=5)
    theorem = bench.method.theorem
    for id in np.argsort(bench.rows.X[:, 0])[:100].tolist():
        bench.change(delete=[id])
        assert bench.distance() <= bench.method.bound <= theorem.tolerance(theorem.sigma)
    assert bench.method.retrains == 1
    assert bench.method.passes == math.ceil(theorem.training_steps) + 100 * 5


@pytest.mark.parametrize("name", PAPER_METHODS)
def test_a_small_radius_holds_the_model_on_its_edge(name):
    bench = Bench(name, "softmax", 49, l2=0.1, noise=0.01, radius=0.5)
    bench.change(delete=[0])
    assert bench.distance() <= bench.method.bound
    assert 0.35 < np.linalg.norm(bench.method.noise.unnoised) <= 0.5 + 1e-12


@pytest.mark.parametrize("name", PAPER_METHODS)
def test_sparse_rows_give_the_same_model(name):
    benches = [Bench(name, "softmax", rows=rows, l2=0.1) for rows in (DenseRows, SparseRows)]
    for bench in benches:
        bench.change(delete=[3])
    assert sparse.issparse(benches[1].rows.X)
    np.testing.assert_allclose(*(bench.method.release() for bench in benches), atol=2e-6)


@pytest.mark.parametrize("name", PAPER_METHODS)
def test_noise_gives_the_least_iterations_and_iterations_give_the_noise(name):
    method = Bench(name, l2=0.05, noise=0.02).method
    least = method.theorem.iterations
    assert method.sigma == 0.02
    enough, fewer = (Bench(name, l2=0.05, iterations=i).method for i in (least, least - 1))
    assert enough.sigma == enough.theorem.sigma <= 0.02 < fewer.sigma


@pytest.mark.parametrize("name", ["regularized", "regularized-weak"])
def test_the_regularized_methods_choose_the_papers_penalty(name):
    method = Bench(name, iterations=50).method
    assert method.l2 == method.theorem.balanced_l2(method.theorem.problem, 50)
    assert method.theorem.problem.radius == 10


def test_the_weak_method_meets_the_default_noise_with_a_larger_penalty():
    method = Bench("regularized-weak", records=2000).method
    assert method.theorem.iterations == 1000
    assert 0.09 < method.theorem.sigma <= method.sigma == 0.1


def test_the_weak_method_grows_by_squares_until_retraining_is_cheaper():
    method = (bench := Bench("regularized-weak", records=5000, l2=1e-3, iterations=40)).method
    training, costs = method.passes, []
    for id in range(6):
        before = method.passes
        bench.change(delete=[id])
        costs.append(method.passes - before)
    assert costs == [40, 160, 360, pytest.approx(training, abs=1), 40, 160]


@pytest.mark.parametrize("change", [{"delete": range(51)}, {"add": 101}])
def test_leaving_the_theorems_range_retrains_and_says_so(change):
    bench = Bench("descent", l2=0.05)
    bench.change(**change)
    assert bench.method.theorem.problem.records == len(bench.rows)
    assert f"from 100 to {len(bench.rows)}" in bench.method.notices[-1]


def test_a_burst_that_costs_more_than_training_is_one_training():
    bench = Bench("descent", l2=0.05)
    training = bench.method.passes
    bench.change(delete=range(20))
    assert bench.method.retrains == 2
    assert bench.method.passes <= 2 * training + 1


@pytest.mark.parametrize("name", ["descent", "regularized", "distributed"])
@pytest.mark.parametrize("settings", [{"iterations": 500}, {"noise": 1e-9}])
def test_noise_too_small_for_float64_is_raised(name, settings):
    method = Bench(name, l2=0.1, **settings).method
    assert method.sigma == 1e-4
    assert any("noise is raised to 0.0001" in notice for notice in method.notices)


def test_perfect_lowers_its_iterations_instead():
    method = Bench("perfect", l2=0.1, iterations=500).method
    assert method.theorem.least_iterations <= method.theorem.iterations < 30
    assert method.theorem.sigma <= method.sigma == 1e-4
    assert any("iterations is lowered" in notice for notice in method.notices)


def test_perfect_refuses_too_few_iterations_with_the_figure():
    with pytest.raises(ConfigError, match="at least 36 "):
        Bench("perfect", l2=0.02, iterations=5)


def test_perfect_keeps_no_model_but_the_published_one():
    bench = Bench("perfect", l2=0.05)
    bench.change(delete=[0])
    kept = [value for value in vars(bench.method).values() if isinstance(value, np.ndarray)]
    assert len(kept) == 1
    assert np.array_equal(kept[0], bench.method.release())
    assert not np.allclose(kept[0], bench.method.noise.unnoised, atol=1e-3)


def test_noise_that_drowns_the_model_is_warned_of_once():
    assert not Bench("descent", l2=0.01).method.notices
    method = Bench("descent", l2=0.01, iterations=2).method
    method.train()
    assert sum("drowns the model" in notice for notice in method.notices) == 1


@pytest.mark.parametrize("name", ["descent", "perfect", "regularized-weak", "distributed"])
def test_work_past_the_limit_is_refused_with_the_figure(name):
    bench = Bench(name, l2=1e-7)
    bench.change(delete=[0])
    with pytest.raises(Uncertified, match=r"too_much_work: training needs \S+e\+\d+ gradient"):
        bench.method.release()
    assert bench.method.passes == 0


def test_iterations_past_the_limit_are_refused_at_once():
    with pytest.raises(ConfigError, match="1,000,000"):
        Bench("descent", iterations=10**9)


@pytest.mark.parametrize("name", PAPER_METHODS)
@pytest.mark.parametrize("settings", [{"l2": 0.1, "epsilon": 1e-13}, {"l2": 1e-100}], ids=str)
def test_what_float64_cannot_resolve_is_not_certified(name, settings):
    with pytest.raises(Uncertified, match="rounding"):
        Bench(name, **settings).method.release()


def test_distributed_moves_only_the_shards_that_held_the_record():
    method = (bench := Bench("distributed", l2=0.05)).method
    victim = method.shards()[0].ids[0]
    held = [victim in shard.ids for shard in method.shards()]
    before = method._models.copy()
    bench.change(delete=[victim])
    assert (before != method._models).any(axis=1).tolist() == held
    assert not any(victim in shard.ids for shard in method.shards())


def test_distributed_gives_the_same_model_on_any_number_of_threads(monkeypatch):
    alone = Bench("distributed", "softmax", l2=0.05).method.secret()
    monkeypatch.setattr(distributed, "_WORTH_A_THREAD", 1)
    monkeypatch.setattr(distributed.os, "cpu_count", lambda: 3)
    np.testing.assert_allclose(Bench("distributed", "softmax", l2=0.05).method.secret(), alone)
