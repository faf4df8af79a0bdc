import numpy as np
import pytest
from scipy.stats import chisquare

from unlearnd.learning.convex.paper.reservoir import Reservoir


class CountsTheRecordsBeforeAnAdd(Reservoir):
    """Draws Binomial(B, 1/(n − 1)) slots for a new record, in place of Binomial(B, 1/n)."""

    def update(self, removed, added, ids):
        return super().update(removed, added, ids[1:] if added and not removed else ids)


class NeverAdmits(Reservoir):
    def update(self, removed, added, ids):
        return super().update(removed, [], ids)


def churn(kind, burst, slots):
    """A reservoir and its records, after adds, deletes and replacements."""
    choices = np.random.default_rng(1)
    ids, fresh = list(range(8)), 8
    reservoir = kind(ids, slots, np.random.default_rng(2))
    for step in range(30):
        removed = choices.choice(ids, burst * (step % 2), replace=False).tolist()
        added = list(range(fresh, fresh + burst * (1 - step % 2)))
        fresh += len(added)
        if step % 10 == 5:
            added = removed[:1]
        ids = [id for id in ids if id not in removed] + added
        reservoir.update(removed, added, ids)
    return reservoir, ids


def uniformity(reservoir, ids):
    """The p-value for pairs of neighbouring slots, which tests their independence too."""
    cells = np.array([ids.index(id) for id in reservoir.slots])
    pairs = cells[::2] * len(ids) + cells[1::2]
    return chisquare(np.bincount(pairs, minlength=len(ids) ** 2)).pvalue


@pytest.mark.parametrize("burst", [1, 4])
def test_slots_stay_uniform_and_independent(burst):
    assert uniformity(*churn(Reservoir, burst, 60_000)) > 0.01


@pytest.mark.parametrize("kind", [CountsTheRecordsBeforeAnAdd, NeverAdmits])
def test_the_same_test_rejects_a_biased_rule(kind):
    assert uniformity(*churn(kind, 1, 60_000)) < 1e-6


def test_a_deletion_refills_its_own_slots_and_no_others():
    reservoir = Reservoir(["a", "b", "c"], 300, np.random.default_rng(0))
    before = np.array(reservoir.slots)
    refilled = reservoir.update(["b"], [], ["a", "c"])
    assert refilled.tolist() == np.flatnonzero(before == "b").tolist()
    assert refilled.tolist() == np.flatnonzero(before != reservoir.slots).tolist()


def test_replacing_every_record_refills_every_slot():
    reservoir = Reservoir(["a"], 10, np.random.default_rng(0))
    assert sorted(reservoir.update(["a"], ["a"], ["a"])) == list(range(10))
