import itertools
import math
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from dp_accounting import GaussianDpEvent, get_epsilon_gaussian
from dp_accounting.pld import PLDAccountant

from support import adult, people
from support.optimum import optimum
from unlearnd.client.config_file import parse_config
from unlearnd.learning.convex import solvers, trackers
from unlearnd.learning.convex.budget import calibrate
from unlearnd.learning.convex.learner import ConvexLearner, advice
from unlearnd.learning.encoding.encoder import Encoder
from unlearnd.learning.learner import Uncertified
from unlearnd.schemas.errors import ConfigError


def privacy(epsilon=1.0, delta=1e-6, releases=10, records=30_000, per_subject=None):
    group = f", {per_subject = }" if per_subject else ""
    return f"{{ {epsilon = }, {delta = }, {releases = }, {records = }{group} }}"


def trained(config, records):
    learner = ConvexLearner(config, seed=0)
    learner.apply({b"%d" % id: learner.encode(record) for id, record in enumerate(records)})
    return learner


def accuracy(config, training, testing, releases):
    learner, encoder = trained(config, training), Encoder(config.columns, config.label)
    X, y = encoder.stack([encoder.encode(record) for record in testing])
    return np.mean([(X @ learner.release() > 0) == y for _ in range(releases)])


def test_golden_values():
    budget = calibrate(people.config(l2=1e-3, privacy=privacy()), lipschitz=1)
    assert budget.sigma == pytest.approx(0.449773458, rel=2e-9)
    assert budget.tolerance_cap == pytest.approx(1 / 6000)
    default = calibrate(people.config(privacy=privacy()), lipschitz=1)
    assert default.l2 == pytest.approx(0.25 * (4.224678889 * 10**0.5 / 30_000) ** (2 / 3))


@pytest.mark.parametrize(
    ("epsilon", "delta", "releases"),
    list(itertools.product([0.2, 1.0, 6.0], [1e-4, 1e-9], [1, 10, 300])),
)
def test_an_outside_accountant_finds_the_budget_spent_and_not_exceeded(epsilon, delta, releases):
    config = people.config(l2=1e-3, noise=1e-6, privacy=privacy(epsilon, delta, releases))
    method = ConvexLearner(config, seed=0).model.method
    sensitivity = 1 / (method.l2 * 30_000) + 2 * method.tolerance
    accountant = PLDAccountant(value_discretization_interval=1e-3 * epsilon)
    accountant.compose(GaussianDpEvent(method.sigma / sensitivity), releases)
    # The accountant's own rounding is pessimistic, by far less than the upper margin.
    assert 0.99 * epsilon < accountant.get_epsilon(delta) < 1.0001 * epsilon


@pytest.mark.parametrize("ends", [[0, 100], [-100, 1]])
@pytest.mark.parametrize("loss", ["logistic", "softmax", "huber"])
def test_no_record_moves_the_model_past_the_sensitivity_with_a_lopsided_range(loss, ends):
    section = people.section(loss, l2=1.0, privacy=privacy(records=50))
    config = parse_config(section.replace("[0, 100]", str(ends))).models["m"]
    learner = trained(config, people.records(30))
    model, moves = learner.model, []
    lipschitz = model.method.loss.lipschitz()
    for age, pay, label in itertools.product([*ends, 1e9, -1e9], [*ends, 1e9], [0, 1]):
        record = {"age": age, "hours": 0, "height": 0, "job": "?", "pay": pay, "band": label}
        without = model.secret()
        learner.apply({b"extra": learner.encode(record | {"rich": bool(label)})})
        moves.append(np.linalg.norm(model.secret() - without))
        learner.apply({b"extra": None})
    assert 0.4 < max(moves) / (lipschitz / 50) <= 1.01


def test_accuracy_rises_with_epsilon_to_that_of_no_privacy():
    training, testing = people.records(2000), people.records(2000, seed=1)
    configs = [people.config(l2=1e-3, privacy=privacy(e, records=2000)) for e in (0.1, 2.0, 1e7)]
    low, middle, high = (accuracy(config, training, testing, 100) for config in configs)
    assert low + 0.1 < middle < high - 0.05
    assert high == pytest.approx(accuracy(people.config(l2=1e-3), training, testing, 1), abs=0.01)


def test_ten_private_releases_score_82_5_percent_on_adult():
    config = parse_config(adult.section(settings=f"privacy = {privacy()}")).models["income"]
    assert accuracy(config, adult.records(), adult.records("test"), 10) >= 0.825


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"loss": "ridge", "privacy": privacy()}, 'loss = "huber"'),
        ({"method": "descent", "privacy": privacy()}, 'method = "checked"'),
        ({"privacy": "{ epsilon = 1.0, delta = 1e-6, releases = 1 }"}, "records = "),
    ],
)
def test_a_budget_that_cannot_hold_is_refused_with_the_fix(settings, fix):
    with pytest.raises(ConfigError, match=fix):
        ConvexLearner(people.config(**settings))


def epsilon_for_a_person(config, records):
    method = ConvexLearner(config, seed=0).model.method
    shift = records / (method.l2 * method.size) + 2 * method.tolerance
    return get_epsilon_gaussian(method.sigma / shift, 1e-6)


def test_the_guide_states_what_a_person_with_several_records_pays():
    guide = (Path(__file__).parents[3] / "docs/guarantee.md").read_text(encoding="utf-8")
    stated = re.search(r"cost ε = ([\d.]+), ([\d.]+) and (\d+)", " ".join(guide.split()))
    config = people.config(l2=1e-3, noise=1e-6, privacy=privacy(releases=1))
    paid = [epsilon_for_a_person(config, records) for records in (10, 30, 100)]
    assert [float(figure) for figure in stated.groups()] == pytest.approx(paid, rel=0.025)


@pytest.mark.parametrize("records", [2, 10, 100])
def test_per_subject_keeps_a_person_within_the_budget(records):
    config = people.config(noise=1e-6, privacy=privacy(releases=1, per_subject=records))
    assert 0.99 < epsilon_for_a_person(config, records) <= 1


def test_a_tuned_l2_with_privacy_is_warned_of_with_the_value_to_use():
    (warning,) = advice(people.config(l2=1e-5, privacy=privacy()))
    assert "l2 = 1e-05 needs noise of 45," in warning
    assert "set l2 = 0.0015," in warning
    assert advice(people.config(l2=0.0015, privacy=privacy())) == []
    assert advice(people.config(privacy=privacy())) == advice(people.config(l2=1e-5)) == []


def test_settings_under_which_records_could_decide_a_withdrawal_are_refused():
    with pytest.raises(ConfigError, match="Raise l2, or the model's own epsilon or noise"):
        ConvexLearner(people.config(epsilon=1e-12, delta=1e-15, privacy=privacy(records=10)))


@pytest.mark.parametrize("loss", ["logistic", "softmax", "huber"])
@pytest.mark.parametrize("records", [10, 30_000, 3_000_000])
@pytest.mark.parametrize("epsilon", [0.1, 1.0, 8.0])
def test_ordinary_budgets_are_accepted(loss, records, epsilon):
    section = people.section(loss, privacy=privacy(epsilon, records=records))
    text = "note = { text = 16384 }" if epsilon <= 1 else ""
    assert ConvexLearner(parse_config(section + text).models["m"], seed=0).guarantee.private


@pytest.mark.parametrize("loss", ["logistic", "softmax", "huber"])
def test_a_private_model_is_certified_even_when_every_fast_solver_fails(loss, monkeypatch):
    monkeypatch.setattr(solvers, "MAX_LBFGS_STEPS", 1)
    for tracker in trackers.Anchored, trackers.Wide:
        monkeypatch.setattr(tracker, "settle", lambda *_: math.inf)
        monkeypatch.setattr(tracker, "solve", lambda *_: math.inf)
    learner = trained(people.config(loss, l2=0.1, privacy=privacy(records=5)), people.records(20))
    method = learner.model.method
    for leaving in [], [0], range(1, 20):
        learner.apply({b"%d" % id: None for id in leaving})
        best = optimum(loss, method.rows.X, method.rows.y, 0.1, size=5)
        assert np.linalg.norm(learner.model.secret() - best) <= method.bound < method.tolerance


@pytest.mark.parametrize(("records", "warned"), [(100, False), (10_000, True)])
def test_a_size_at_which_records_could_decide_a_withdrawal_is_warned_of(records, warned):
    config = people.config(l2=1.0, epsilon=1e-8, delta=1e-10, privacy=privacy(records=1))
    learner = trained(config, people.records(records))
    with suppress(Uncertified):
        learner.release()
    assert ("raise privacy.records" in " ".join(learner.take_notices())) == warned
