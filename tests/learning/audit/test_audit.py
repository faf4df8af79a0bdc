import time
from collections import Counter

import numpy as np
import pytest
from dp_accounting import get_sigma_gaussian
from sklearn.linear_model import LogisticRegression, Ridge

from support import people
from unlearnd.learning.audit import epsilon
from unlearnd.learning.audit.distance import measure_distances
from unlearnd.learning.audit.epsilon import lower_bound
from unlearnd.learning.audit.exposure import measure_exposure
from unlearnd.learning.audit.noise import check_noise
from unlearnd.learning.audit.recording import record_noise
from unlearnd.learning.audit.reference import optimum
from unlearnd.learning.audit.run import run_audit, set_up_audit
from unlearnd.learning.audit.tradeoffs import measure_tradeoffs
from unlearnd.learning.convex.learner import ConvexLearner
from unlearnd.learning.convex.losses import build_loss
from unlearnd.learning.convex.methods import METHODS
from unlearnd.learning.convex.model import ConvexModel
from unlearnd.learning.convex.noise import Noise, gaussian_sigma
from unlearnd.learning.convex.objective import Objective

PRIVACY = "{ epsilon = 1.0, delta = 1e-6, releases = 10, records = 400 }"


def setup(loss="logistic", records=400, seconds=1e9, **settings):
    config = people.config(loss, **settings)
    return set_up_audit(config, people.records(records), time.process_time, seconds, seed=0)


def attack(setup):
    recording = record_noise(setup)
    return epsilon.attack(setup, recording), check_noise(recording)


def exposures_of(setup):
    return measure_exposure(setup, record_noise(setup))


@pytest.fixture(autouse=True)
def fewer_draws(monkeypatch):
    monkeypatch.setattr("unlearnd.learning.audit.recording._MOST_RELEASES", 400)
    monkeypatch.setattr("unlearnd.learning.audit.exposure._TARGETS", 30)


@pytest.fixture
def ignoring_deletions(monkeypatch):
    monkeypatch.setattr(ConvexModel, "delete", lambda self, id: None)
    change = ConvexModel.change
    monkeypatch.setattr(ConvexModel, "change", lambda self, _, added: change(self, (), added))


@pytest.fixture
def tenth_of_the_noise(monkeypatch):
    add = Noise.add
    monkeypatch.setattr(Noise, "add", lambda self, theta, sigma: add(self, theta, sigma / 10))


@pytest.mark.parametrize("method", METHODS)
def test_every_method_stays_under_its_promise(method):
    test, noise = attack(setup(method=method, l2=0.02, noise=0.02, records=100))
    assert test.bound.epsilon < 1 < test.if_deletion_ignored
    assert test.passed
    assert noise.passed


@pytest.mark.parametrize(
    ("loss", "scope"), [*((loss, "one") for loss in people.LABELS), ("logistic", "all")]
)
def test_the_attack_comes_near_the_promise_and_no_further(loss, scope):
    test, _ = attack(setup(loss, l2=1e-3, scope=scope))
    assert 0.2 < test.distance <= 1
    assert test.bound.assumption_free <= test.bound.epsilon < 1 < test.if_tenth_of_noise


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.usefixtures("ignoring_deletions")
def test_ignoring_deletions_is_caught(method):
    cheating = setup(method=method, l2=0.02, noise=0.02, records=100)
    test, _ = attack(cheating)
    assert test.bound.epsilon > 1
    assert not test.passed
    assert not measure_distances(cheating).passed


@pytest.mark.parametrize("scope", ["one", "all"])
@pytest.mark.usefixtures("tenth_of_the_noise")
def test_a_tenth_of_the_noise_is_caught(scope):
    test, noise = attack(setup(scope=scope))
    assert test.bound.epsilon >= test.bound.assumption_free > 1
    assert not test.passed
    assert noise.measured == pytest.approx(0.01, rel=0.03)
    assert (noise.faults, noise.passed) == (["faint"], False)


def test_a_release_that_skips_the_noise_is_caught(monkeypatch):
    monkeypatch.setattr(ConvexModel, "release", ConvexModel.secret)
    test, noise = attack(setup(scope="one"))
    assert (noise.measured, noise.passed, test.passed) == (0, False, False)


@pytest.mark.parametrize("loss", ["logistic", "softmax", "huber"])
def test_a_private_models_releases_together_are_held_to_what_its_noise_hides(loss):
    private = setup(loss, privacy=PRIVACY)
    distances, (test, noise) = measure_distances(private), attack(private)
    assert (distances.passed, test.passed, noise.passed) == (True, True, True)
    hidden = 0.999 * noise.needed / get_sigma_gaussian(1, 1e-5)
    farthest = sorted(deletion.distance for deletion in distances.deletions)[-10:]
    assert distances.joint == pytest.approx(np.linalg.norm(farthest) / hidden, rel=1e-6)
    assert (test.releases, test.retrained_cleanly) == (10, None)


@pytest.mark.usefixtures("ignoring_deletions")
def test_a_private_model_must_keep_each_release_within_its_cap():
    cheating = setup(privacy=PRIVACY)
    distances, (test, _) = measure_distances(cheating), attack(cheating)
    assert distances.largest > 1
    assert test.largest > 1
    assert (distances.passed, test.passed) == (False, False)


def test_all_noise_comes_from_the_learners_releases(monkeypatch):
    calls, add, release = Counter(), Noise.add, ConvexLearner.release
    monkeypatch.setattr(Noise, "add", lambda *given: calls.update(["noise"]) or add(*given))
    monkeypatch.setattr(ConvexLearner, "release", lambda me: calls.update(["out"]) or release(me))
    run_audit(setup(seconds=0, privacy=PRIVACY), lambda step: None)
    assert calls["noise"] == calls["out"] > 0


def test_the_bound_is_rarely_wrong_at_the_edge_of_the_promise():
    random, shift = np.random.default_rng(0), 1 / gaussian_sigma(1, 1e-5)
    found = [
        lower_bound(*random.normal([[shift], [0]], size=(2, 20_000)), np.arange(7) / 2, 1e-5)
        for _ in range(100)
    ]
    assert sum(bound.epsilon > 1 for bound in found) <= 1
    assert np.median([bound.epsilon for bound in found]) > 0.7


@pytest.mark.parametrize("loss", people.LABELS)
def test_a_record_is_rebuilt_at_tiny_noise(loss):
    influential = exposures_of(setup(loss, noise=1e-6, l2=1e-3))[-2]
    assert (influential.influential, influential.releases) == (True, 1)
    assert influential.similarity > 0.99
    assert influential.identified.rate > 0.9
    assert influential.membership.rate > 0.99
    assert influential.exposed


@pytest.mark.parametrize("loss", ["logistic", "huber"])
def test_with_privacy_the_rebuilding_falls_to_chance(loss):
    exposures = exposures_of(setup(loss, noise=1e-6, privacy=PRIVACY))
    assert [exposure.releases for exposure in exposures] == [1, 5, 1, 5]
    for exposure in exposures:
        for rate in exposure.identified, exposure.membership:
            assert rate.low <= rate.chance <= rate.high
        assert not exposure.exposed


def test_the_tradeoffs_start_with_the_config_and_show_what_noise_costs():
    tradeoffs = measure_tradeoffs(setup(l2=1e-3))
    own, louder, quieter = tradeoffs.settings[:3]
    assert (own.l2, own.noise, louder.noise, len(tradeoffs.settings)) == (1e-3, 0.1, 1, 12)
    assert tradeoffs.constant_guess < louder.score < quieter.score


def test_the_time_limit_leaves_the_fewest_rounds():
    hurried = setup(seconds=0)
    assert len(measure_distances(hurried).deletions) == 2
    assert attack(hurried)[0].attempts == len(measure_tradeoffs(hurried).settings) == 1


@pytest.mark.parametrize("loss", ["logistic", "softmax", "ridge"])
def test_the_reference_agrees_with_scikit_learn(loss):
    _, X, y = setup(loss).records
    peer = LogisticRegression(C=1 / 0.04, fit_intercept=False, solver="newton-cg", tol=1e-12)
    expected = (Ridge(0.04, fit_intercept=False) if loss == "ridge" else peer).fit(X, y).coef_
    found = optimum(Objective(build_loss(loss, 3), 1e-4, X, y, len(y)))
    np.testing.assert_allclose(found, expected.squeeze(), atol=1e-6)
