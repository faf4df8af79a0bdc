"""The certificate of `checked`, against an independent solver after every event."""

import math

import numpy as np
import pytest
from dp_accounting import get_epsilon_gaussian
from scipy import sparse

from support.optimum import optimum, slopes
from unlearnd.learning import Unlearner
from unlearnd.learning.convex import anchor, checked, solvers
from unlearnd.learning.convex.certificate import distance_bound
from unlearnd.learning.convex.noise import Noise
from unlearnd.learning.learner import Uncertified

FORMS = {"dense": np.asarray, "sparse": sparse.csr_array}


class Overstated(AssertionError):
    """θ was farther from the optimum than its certificate said."""


class Watched:
    """An unlearner, a plain copy of its records, and a check after each event."""

    def __init__(self, loss, X, y, form="dense", l2=1e-3, **settings):
        self.loss, self.l2, self.width = loss, l2, X.shape[1]
        self.unlearner = Unlearner(loss, l2=l2, classes=3, **settings).fit(FORMS[form](X), y)
        self.records = dict(enumerate(np.c_[X, y]))
        self.best = None
        self.check()
        assert self.unlearner.method.bound < self.unlearner.tolerance / 1000

    def add(self, id, x, y):
        self.unlearner.add(id, x, y)
        self.records[id] = np.r_[x, y]
        self.check()

    def delete(self, *ids):
        self.unlearner.delete_many(ids)
        for id in ids:
            del self.records[id]
        self.check()

    def worst(self):
        """The record that pulls hardest along the flattest column, always the same way."""
        X, y = self.arrays()
        return list(self.records)[np.argmax(slopes(self.loss, X, y, self.best)[:, 0] * X[:, -2])]

    def arrays(self):
        table = np.reshape(list(self.records.values()), (-1, self.width + 1))
        return table[:, :-1], table[:, -1]

    def check(self):
        self.best = optimum(self.loss, *self.arrays(), self.l2, start=self.best)
        distance = np.linalg.norm(self.unlearner.secret - self.best)
        if distance > self.unlearner.method.bound + 1e-8:
            raise Overstated
        assert self.unlearner.method.bound < self.unlearner.tolerance


def delete_worst_first(watched, count):
    for _ in range(count):
        watched.delete(watched.worst())


@pytest.fixture(params=FORMS)
def form(request):
    return request.param


def test_random_adds_replacements_and_deletions(loss, form, sample):
    watched, random = Watched(loss, *sample(loss, 500), form), np.random.default_rng(1)
    for x, y in zip(*sample(loss, 60, seed=2), strict=True):
        watched.add(int(random.integers(1000)), x, y)
        count = random.choice([1, 1, 1, 12])
        watched.delete(*random.choice(list(watched.records), count, replace=False).tolist())


@pytest.mark.parametrize("l2", [1e-2, 1e-5])
def test_worst_first_deletions(loss, form, l2, sample):
    delete_worst_first(Watched(loss, *sample(loss, 600), form, l2), 60)


def test_repeated_rows_one_class_no_records_and_up_again(loss, form, sample):
    X, y = (np.repeat(part, 6, axis=0) for part in sample(loss, 8))
    watched = Watched(loss, X, y, form, l2=1e-4)
    for id in np.argsort(y).tolist():
        watched.delete(id)
    assert np.linalg.norm(watched.unlearner.secret) < watched.unlearner.tolerance
    for id in np.argsort(y).tolist():
        watched.add(id, X[id], y[id])


def test_most_deletions_need_no_pass_over_the_rows(loss, sample):
    unlearner = Unlearner(loss, classes=3).fit(*sample(loss, 20_000))
    passes = unlearner.method.passes
    for id in range(1000):
        unlearner.delete(id)
    assert unlearner.method.passes - passes <= 20


@pytest.mark.parametrize(("dropped", "l2"), [("residual", 1e-2), ("energy", 1e-5), ("drift", 1e-5)])
def test_a_bound_that_drops_a_term_is_caught(dropped, l2, sample, monkeypatch):
    def broken(residual, energy, drift, *rest):
        terms = {"residual": residual, "energy": energy, "drift": drift} | {dropped: 0.0}
        return distance_bound(*terms.values(), *rest)

    monkeypatch.setattr(anchor, "distance_bound", broken)
    with pytest.raises(Overstated):
        delete_worst_first(Watched("logistic", *sample("logistic", 600), l2=l2), 60)


def test_ridge_from_a_million_rows_down_to_one(sample):
    X, y = sample("ridge", 1_000_000, width=2)
    unlearner = Unlearner("ridge", l2=1e-6).fit(X, y)
    while (left := len(unlearner)) > 1:
        unlearner.delete_many(range(left * 2 // 3, left))
    distance = np.linalg.norm(unlearner.secret - optimum("ridge", X[:1], y[:1], 1e-6))
    assert distance <= unlearner.tolerance


def test_the_allowance_for_rounding_leaves_room_for_many_rows_and_large_weights(form):
    X = np.random.default_rng(0).uniform(-0.003, 0.003, (1_000_000, 1))
    y = 300 * X[:, 0]
    expected = np.mean(X[:, 0] * y) / (np.mean(X**2) + 1e-6)
    secret = Unlearner("ridge", l2=1e-6).fit(FORMS[form](X), y).secret
    assert secret == pytest.approx([expected], abs=3e-6)


@pytest.mark.parametrize("seed", range(5))
def test_a_saturated_anchor_whose_hessian_rounds_to_zero(seed):
    near = np.random.default_rng(seed).uniform(0.045, 0.055, 40)
    watched = Watched("logistic", np.r_[np.ones(60), near][:, None], np.ones(100), l2=1e-5)
    watched.delete(*range(60, 100))


@pytest.mark.parametrize(
    "settings", [{"noise": 1e5}, {"noise": 1e-5}, {"l2": 1e3}, {"l2": 1e-7}, {"epsilon": 1e-3}]
)
def test_extreme_settings(loss, settings, sample):
    delete_worst_first(Watched(loss, *sample(loss, 40), **settings), 25)


def test_plain_descent_finishes_what_the_fast_solver_leaves(loss, sample, monkeypatch):
    monkeypatch.setattr(solvers, "MAX_LBFGS_STEPS", 1)
    delete_worst_first(Watched(loss, *sample(loss, 50), "sparse", l2=0.02), 3)


def test_nothing_is_released_when_rounding_is_larger_than_the_noise_hides(form, sample):
    X, y = sample("logistic", 100)
    # Δ itself is within reach here, but not the thousandth of it that training owes.
    unlearner = Unlearner(l2=1e-4, noise=1e-8).fit(FORMS[form](X), y)
    for id in range(2):
        with pytest.raises(Uncertified, match="raise l2 or noise"):
            unlearner.release()
        unlearner.delete(id)


def releases(sample, scope, monkeypatch, count=1000):
    """Each release's distance from the optimum in units of σ, and the trainings before it."""
    # With so large an l2 the bound is tight, so true distances come close to what is allowed.
    monkeypatch.setattr(Noise, "add", lambda self, theta, sigma: theta)
    watched = Watched("logistic", *sample("logistic", 1500), l2=0.1, scope=scope)
    for id in range(count):
        watched.delete(id)
        distance = np.linalg.norm(watched.unlearner.release() - watched.best)
        yield distance / 0.1, watched.unlearner.method.retrains


def test_all_releases_after_a_deletion_stay_inside_one_budget(sample, monkeypatch):
    shifts, trainings = np.array(list(releases(sample, "all", monkeypatch))).T
    assert np.flatnonzero(np.diff(trainings)).tolist() == [239, 480, 721, 962]
    for training in set(trainings):
        # The service that we are compared with may be Δ/1000 off the other way.
        joint = np.linalg.norm(shifts[trainings == training] + 0.268e-3)
        assert get_epsilon_gaussian(1 / joint, 1e-5) <= 1


def test_scope_one_spends_the_budget_again_on_every_release(sample, monkeypatch):
    shifts, trainings = np.array(list(releases(sample, "one", monkeypatch, 240))).T
    assert set(trainings) == {1}
    assert get_epsilon_gaussian(1 / shifts.max(), 1e-5) <= 1
    assert get_epsilon_gaussian(1 / np.linalg.norm(shifts), 1e-5) > 1


def test_the_joint_rule_fits_the_budget_even_if_every_bound_is_reached():
    tolerance = Unlearner().fit([[1.0]], [1]).tolerance
    assert tolerance == pytest.approx(0.999 * 0.1 / 3.730631635)
    each = (checked.JOINT_SHARE + checked.TRAINING_SHARE) * tolerance
    joint = each * math.sqrt(checked.JOINT_RELEASES + 1 / 4000)  # and the clean release
    assert get_epsilon_gaussian(0.1 / joint, 1e-5) == pytest.approx(0.98, abs=0.005)


def test_a_replacement_starts_the_count_and_adds_alone_do_not(sample):
    X, y = sample("logistic", 600)
    unlearner = Unlearner(l2=1e-2).fit(X[:100], y[:100])
    for id in range(100, 600):
        unlearner.add(0 if id == 359 else id, X[id], y[id])
        unlearner.release()
        assert unlearner.method.retrains == (2 if id == 599 else 1)
