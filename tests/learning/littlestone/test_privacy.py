"""Privacy on neighbouring datasets: exactly from the laws, and empirically from the outputs."""

import math
from collections import Counter
from random import Random

import numpy as np
import pytest
from scipy.stats import binomtest, dlaplace

from unlearnd.learning.learner import Uncertified
from unlearnd.learning.littlestone import sanitizer, selection
from unlearnd.learning.littlestone.hypotheses import thresholds
from unlearnd.learning.littlestone.selection import exponential_law, sparse_law

DRAWS = 1500
BIT = {"x": {"categories": (0, 1)}}


def proven_epsilon(first, second, delta=0.0):
    """The largest ε that two samples of outcomes prove, by Clopper-Pearson bounds."""
    best = 0.0
    for ours, theirs in ((first, second), (second, first)):
        for outcome, count in ours.items():
            low = binomtest(count, ours.total()).proportion_ci(0.999).low
            high = binomtest(theirs[outcome], theirs.total()).proportion_ci(0.999).high
            best = max(best, math.log(max(low - delta, high) / high))
    return best


def outcome(learner):
    try:
        return learner.release().text
    except Uncertified as reason:
        return str(reason)


def outcomes(model):
    return Counter(outcome(model.learner) for _ in range(DRAWS))


def remove_noise(monkeypatch):
    monkeypatch.setattr(selection, "draw", lambda law, random: int(np.argmax(law)))


def test_swapping_one_list_stays_within_epsilon_and_delta():
    random, closest = Random(0), 0
    for _ in range(2000):
        length, epsilon, delta = (
            random.randint(1, 4),
            random.uniform(0.1, 3),
            10 ** -random.randint(1, 6),
        )
        lists = [
            random.sample(range(8), random.randint(0, length)) for _ in range(random.randint(2, 40))
        ]
        one, other = (sparse_law(each, length, epsilon, delta) for each in (lists[1:], lists[:-1]))
        spill = sum(max(0, p - math.exp(epsilon) * other.get(name, 0)) for name, p in one.items())
        closest = max(closest, spill / delta)
    assert 0.99 < closest <= 1 + 1e-9


def test_one_record_moves_the_exponential_law_by_at_most_epsilon():
    rng, closest = np.random.default_rng(0), 0
    for _ in range(2000):
        epsilon, correct = rng.uniform(0.1, 3), rng.integers(0, 8, 5) + rng.integers(60)
        ratios = exponential_law(correct, epsilon) / exponential_law(
            correct + rng.integers(0, 2, 5), epsilon
        )
        closest = max(closest, np.abs(np.log(ratios)).max() / epsilon)
    assert 0.99 < closest <= 1 + 1e-9


def hardest_neighbours(model, settings, records):
    """The two datasets between which the likeliest outcome changes, as records are added."""
    growing = model(BIT, hypotheses="points", **settings)
    with pytest.MonkeyPatch.context() as patch:
        remove_noise(patch)
        likeliest = [outcome(growing.apply({i: each}).learner) for i, each in enumerate(records)]
    size = max(i for i in range(1, len(records)) if likeliest[i] != likeliest[i - 1])
    return [
        model(BIT, hypotheses="points", seed=n, **settings).apply(records[:n])
        for n in (size, size + 1)
    ]


AGREEING = [{"x": 0, "y": 1}] * 150
CHANGING = [{"x": 1, "y": 1}] * 100 + [{"x": 0, "y": 1}] * 220


@pytest.mark.parametrize("learner", ["exponential", "lists"])
@pytest.mark.parametrize("records", [AGREEING, CHANGING], ids=["whether a rule", "which rule"])
def test_releases_hide_one_record_and_would_not_without_noise(model, monkeypatch, learner, records):
    # Each of the two releases may use half of the budget.
    settings = {"learner": learner, "epsilon": 2.0, "delta": 2e-3, "releases": 2}
    neighbours = hardest_neighbours(model, settings, records)
    assert proven_epsilon(*map(outcomes, neighbours), delta=1e-3) <= 1
    remove_noise(monkeypatch)
    assert proven_epsilon(*map(outcomes, neighbours), delta=1e-3) > 4


@pytest.mark.parametrize("kind", ["histogram", "game"])
def test_sanitizers_hide_one_record_and_would_not_without_noise(monkeypatch, kind):
    monkeypatch.setattr(sanitizer, "_SWEEPS", 1)  # only for speed: sweeps never see the data
    blocks, random = [thresholds(2)] * 3, Random(0)

    def sample(extra):
        counts, seen = [np.array([20, 20 + extra])] * 3, Counter()
        for _ in range(DRAWS if kind == "histogram" else 150):
            if kind == "histogram":
                synopsis = sanitizer.sanitize_by_histogram(counts, 1, random)
            else:
                synopsis = sanitizer.sanitize_by_game(blocks, counts, 1, random)
            seen[synopsis.size > 40.5, all(shares[1] > 0.505 for shares in synopsis.shares)] += 1
        return seen

    assert proven_epsilon(sample(0), sample(1)) <= 1
    monkeypatch.setattr(sanitizer, "laplace", lambda epsilon, random: 0)
    assert proven_epsilon(sample(0), sample(1)) > 2


def test_the_game_spends_exactly_its_budget(monkeypatch):
    spent = []
    monkeypatch.setattr(sanitizer, "laplace", lambda epsilon, random: spent.append(epsilon) or 0)
    sanitizer.sanitize_by_game([thresholds(4)], [np.arange(4)], 3, Random(0))
    # Every count but the first follows a choice that costs the same.
    assert sum(spent) + sum(spent[1:]) == pytest.approx(3)


def test_count_noise_follows_the_discrete_laplace_law():
    random = Random(0)
    drawn = Counter(sanitizer.laplace(0.7, random) for _ in range(50_000))
    for noise in range(-4, 5):
        assert drawn[noise] / 50_000 == pytest.approx(dlaplace.pmf(noise, 0.7), rel=0.1)
