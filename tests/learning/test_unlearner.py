import doctest
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression, Ridge

from unlearnd.learning import Unlearner
from unlearnd.learning import unlearner as module
from unlearnd.learning.convex import checked, preconditioners
from unlearnd.learning.convex.methods import METHODS
from unlearnd.schemas.errors import ConfigError


def test_the_docstring_example():
    assert doctest.testmod(module) == (0, 3)


@pytest.mark.parametrize("loss", ["logistic", "softmax", "ridge"])
def test_the_secret_is_scikit_learns_optimum_on_the_remaining_rows(loss, sample):
    X, y = sample(loss, 40_000, width=12)
    unlearner = Unlearner(loss).fit(X, y)
    unlearner.delete_many(range(3000))
    for id in range(3000, 4000):
        unlearner.delete(id)
    strength = 1e-4 * 36_000
    peer = LogisticRegression(C=1 / strength, fit_intercept=False, solver="newton-cg", tol=1e-10)
    if loss == "ridge":
        peer = Ridge(strength, fit_intercept=False)
    expected = peer.fit(X[4000:], y[4000:]).coef_.squeeze()
    assert unlearner.secret.shape == expected.shape
    assert np.linalg.norm(unlearner.secret - expected) <= unlearner.tolerance


@pytest.mark.parametrize("side", [20, 4], ids=["kronecker", "diagonal"])
def test_dense_models_too_wide_for_a_hessian_agree_with_those_that_fit(side, sample, monkeypatch):
    def secret():
        unlearner = Unlearner("softmax").fit(*sample("softmax", 2000, width=12))
        unlearner.delete_many(range(100))
        return unlearner.secret, unlearner.tolerance, unlearner.method.passes

    narrow, tolerance, few_passes = secret()
    for user in checked, preconditioners:
        monkeypatch.setattr(user, "affords_matrix", lambda size, rows: size <= side)
    wide, _, passes = secret()
    assert few_passes < passes < 250
    assert np.linalg.norm(wide - narrow) < 2 * tolerance


def test_a_hundred_thousand_sparse_parameters():
    random = np.random.default_rng(0)
    words = random.zipf(1.3, (3000, 16)) % 100_000
    X = sparse.csr_array((np.full(words.size, 1 / 16), (np.arange(3000).repeat(16), words.ravel())))
    X.resize(3000, 100_000)
    y = (words == 3).any(axis=1)
    unlearner = Unlearner().fit(X, y)
    unlearner.delete_many(range(50))
    unlearner.add(0, X[[0]], y[0])
    kept = [0, *range(50, 3000)]
    peer = LogisticRegression(C=1e4 / len(kept), fit_intercept=False, solver="newton-cg", tol=1e-9)
    distance = np.linalg.norm(unlearner.secret - peer.fit(X[kept], y[kept]).coef_[0])
    assert distance <= unlearner.tolerance


def test_a_release_is_fresh_noise_once_for_each_state_of_the_data():
    unlearner = Unlearner(noise=0.3).fit(np.eye(2, 1500), [0, 1])
    first = unlearner.release()
    assert stats.kstest(first - unlearner.secret, "norm", (0, 0.3)).pvalue > 1e-9
    unlearner.release()[:] = unlearner.secret[:] = 0
    unlearner.delete("unknown")
    unlearner.retrain()
    assert (unlearner.release() == first).all()
    unlearner.delete(0)
    assert abs(np.corrcoef(unlearner.release()[2:], first[2:])[0, 1]) < 0.2


@pytest.mark.parametrize("method", METHODS)
def test_writing_to_what_it_returns_changes_no_model(method, sample):
    unlearner = Unlearner(method=method).fit(*sample("logistic", 200, 3))
    secret, release = unlearner.secret.tolist(), unlearner.release().tolist()
    unlearner.secret[:] = unlearner.release()[:] = 0
    assert (unlearner.secret.tolist(), unlearner.release().tolist()) == (secret, release)


def test_records_can_come_one_by_one_with_ids_of_any_kind():
    unlearner = Unlearner("ridge", l2=1e-6)
    for id, label in ("a", 0.2), (7, 0.4), (b"c", 0.9), (np.int64(7), -0.8):
        unlearner.add(id, [1.0], label)
    unlearner.retrain()
    assert (len(unlearner), 7 in unlearner, "7" in unlearner) == (3, True, False)
    assert unlearner.secret == pytest.approx([0.1], abs=1e-3)


@pytest.mark.parametrize(
    ("X", "y", "ids", "message"),
    [
        ([[0.8, 0.8]], [1], [0], "row 0 is longer than 1"),
        ([[0, 0], [np.nan, 0]], [1, 1], [0, 1], "row 1 is longer than 1 or not finite"),
        (sparse.csr_array(([0.6, 0.6], [0, 0], [0, 2]), (1, 2)), [1], [0], "longer than 1"),
        ([[0.1, 0.1]], [-1], [0], "whole numbers from 0 to 1"),
        ([[0.1, 0.1]], [0.5], [0], "whole numbers from 0 to 1"),
        ([[0.1, 0.1]], [np.inf], [0], "finite"),
        ([[0.1, 0.1]], [0, 1], [0], r"not \(1, 2\) and \(2,\)"),
        ([[0.1, 0.1, 0.1]], [0], [0], "need 2 columns, not 3"),
        ([[0.1, 0.1]] * 2, [0, 1], [5, 5], "2 different ids"),
    ],
)
def test_bad_rows_are_refused_and_change_nothing(X, y, ids, message):
    unlearner = Unlearner().fit(np.eye(2), [0, 1])
    before = unlearner.release()
    with pytest.raises(ValueError, match=message):
        unlearner.add_many(ids, X, y)
    assert len(unlearner) == 2
    assert (unlearner.release() == before).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "hinge"},
        {"method": "littlestone"},
        {"scope": "some"},
        {"l2": 0},
        {"noise": np.nan},
        {"delta": 1},
        {"classes": 1},
        {"iterations": 5},
        {"iterations": 5, "noise": 0.1, "method": "descent"},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        Unlearner(**settings).fit([[1.0]], [1])


def test_misuse_gets_a_clear_error():
    with pytest.raises(ValueError, match="call fit first"):
        Unlearner().release()
    with pytest.raises(ValueError, match=r"labels must lie in \[-1, 1\]"):
        Unlearner("huber").fit([[1.0]], [9])
    with pytest.raises(TypeError, match="not one id"):
        Unlearner().fit([[1.0]], [1], ["a"]).delete_many("ab")
    with pytest.raises(ConfigError, match="limit is 100,000"):
        Unlearner("softmax").fit([[1.0]], [1e12])


def test_accuracy_follows_epsilon_at_a_fixed_tolerance(sample):
    """A loss scaled by the wrong n would make the model deaf to its noise."""
    X, _ = sample("logistic", 2000)
    y = X[:, 0] > X[:, 1]

    def accuracy(epsilon):
        noise = 0.03 / Unlearner(noise=1.0, epsilon=epsilon).fit(X, y).tolerance
        models = [Unlearner(noise=noise, epsilon=epsilon, seed=s).fit(X, y) for s in range(20)]
        return np.mean([(X @ model.release() > 0) == y for model in models])

    low, middle, high = map(accuracy, [0.0005, 0.01, 10])
    assert low + 0.05 < middle < high - 0.01


def test_predicting_loads_without_the_solvers():
    code = "import sys, unlearnd.client.model; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
