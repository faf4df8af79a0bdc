"""`privacy.per_subject`: the exact laws of releases, with and without all of a person's records."""

import math
from itertools import pairwise

import mpmath
import pytest

from unlearnd.learning.learner import Uncertified
from unlearnd.learning.littlestone import learner as learner_module
from unlearnd.learning.littlestone import selection

BIT = {"x": {"categories": (0, 1)}}
TEXT = {"s": {"text": 8}}


@pytest.fixture
def law_of(monkeypatch):
    """The probability of each outcome of a learner's next release; None is the withdrawal."""
    laws = []

    def from_lists(lists, length, epsilon, delta, random):
        laws.append(selection.sparse_law(lists, length, epsilon, delta))

    def from_all(correct, epsilon, random):
        law = selection.exponential_law(correct, epsilon)
        laws.append(dict(zip([*range(len(correct)), None], law, strict=True)))

    monkeypatch.setattr(learner_module, "sparse_selection", from_lists)
    monkeypatch.setattr(learner_module, "exponential_mechanism", from_all)

    def law(learner):
        with pytest.raises(Uncertified):
            learner.release()
        return laws.pop()

    return law


def least_delta(one, other, epsilon):
    """From the definition: the most by which any set of outcomes passes e^ε, either way round."""
    return max(
        sum(max(0, p - math.exp(epsilon) * second.get(name, 0)) for name, p in first.items())
        for first, second in ((one, other), (other, one))
    )


def add(learner, record, numbers):
    """Ids that count up fall in different chunks, where they move the most votes."""
    learner.apply({n.to_bytes(16): learner.encode(record) for n in numbers})
    return learner


@pytest.mark.parametrize("size", [1, 3, 20])
def test_the_exponential_learner_spends_its_epsilon_on_a_whole_person(model, law_of, size):
    learner = model(BIT, hypotheses="points", epsilon=2, releases=2, per_subject=size).learner
    without = law_of(learner)
    within = law_of(add(learner, {"x": 0, "y": 1}, range(size)))
    ratios = [abs(math.log(within[outcome] / without[outcome])) for outcome in without]
    assert max(ratios) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("size", [1, 3, 20])
@pytest.mark.parametrize("epsilon", [0.2, 1, 8])
@pytest.mark.parametrize("others", [0, 0.4, 1], ids=["alone", "at the threshold", "in a crowd"])
@pytest.mark.parametrize("shared", [True, False], ids=["one string", "many strings"])
def test_lists_hide_a_whole_person_delta_included(model, law_of, size, epsilon, others, shared):
    budget = {"epsilon": 2 * epsilon, "delta": 2e-4, "releases": 2, "per_subject": size}
    learner = model(TEXT, hypotheses="points", learner="lists", **budget).learner
    chunks = learner._chunk_count
    without = law_of(add(learner, {"s": "common", "y": 1}, range(int(others * chunks))))
    for n in range(size):
        add(learner, {"s": "mine" if shared else "mine" + "s" * n, "y": 1}, [chunks + n])
    assert law_of(learner) != without
    assert least_delta(law_of(learner), without, epsilon) <= 1e-4 * (1 + 1e-9)


@pytest.mark.parametrize("size", [1, 2, 30, 10**6])
@pytest.mark.parametrize("epsilon", [1e-3, 1, 50, 600])
def test_the_budget_of_a_record_adds_up_to_that_of_the_group(epsilon, size):
    with mpmath.workdps(60):
        each, delta = map(mpmath.mpf, selection.record_budget(epsilon, 1e-6, size))
        growth = (mpmath.exp(size * each) - 1) / (mpmath.exp(each) - 1)
        assert float(size * each / epsilon) == pytest.approx(1, rel=1e-12)
        assert float(delta * growth / 1e-6) == pytest.approx(1, rel=1e-12)


@pytest.mark.parametrize(("per_subject", "published"), [(None, 1), (100, 0)])
def test_one_persons_string_is_published_unless_people_are_protected(
    model, law_of, per_subject, published
):
    strings = model(TEXT, hypotheses="points", learner="lists", per_subject=per_subject)
    strings.apply({f"mine {n}": {"s": "mine", "y": 1} for n in range(100)})
    assert law_of(strings.learner)[("mine",)] == pytest.approx(
        published, abs=1e-3 if published else 1e-6
    )


@pytest.mark.parametrize("learner", ["exponential", "lists"])
@pytest.mark.parametrize("size", [1, 4])
def test_a_withdrawal_tells_no_more_of_the_count_than_the_budget_pays_for(
    model, law_of, learner, size
):
    rules = model(BIT, hypotheses="points", learner=learner, per_subject=size).learner
    chances = []
    for start in range(0, 120 * size, size):
        law = law_of(rules)
        chances.append({"no rule": law.pop(None), "a rule": sum(law.values())})
        add(rules, {"x": 0, "y": 1}, range(start, start + size))
    assert chances[0]["no rule"] > 0.99 > 0.01 > chances[-1]["no rule"]
    for fewer, more in pairwise(chances):
        assert least_delta(fewer, more, 1) <= 1e-6


def test_the_records_said_to_be_needed_grow_with_a_persons_records(model):
    rules = model({"x": {"range": (0, 16)}}, per_subject=10)
    message = "epsilon = 0.1 a release for each of a person's records; roughly 1,300 are needed"
    with pytest.raises(Uncertified, match=message):
        rules.release()
