import itertools

import numpy as np
import pytest
from dp_accounting import GaussianDpEvent
from dp_accounting.pld import PLDAccountant

from support import adult, people
from unlearnd.learning.budget import calibrate
from unlearnd.learning.convex import ConvexLearner
from unlearnd.learning.features import Encoder
from unlearnd.schemas.config_file import parse_config
from unlearnd.schemas.errors import ConfigError


def privacy(epsilon=1.0, delta=1e-6, releases=10, records=30_000):
    return f"{{ {epsilon = }, {delta = }, {releases = }, {records = } }}"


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
