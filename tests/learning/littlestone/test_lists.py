"""A chunk's list, the selection among lists, and the step to a proper hypothesis."""

import math
from collections import Counter
from random import Random

import numpy as np
import pytest

from unlearnd.learning.littlestone.hypotheses import Hypotheses, intervals, points, thresholds
from unlearnd.learning.littlestone.lists import ListSettings, best_point, list_chunk
from unlearnd.learning.littlestone.proper import closest_mixture, make_proper
from unlearnd.learning.littlestone.selection import (
    chunks_needed,
    sparse_law,
    sparse_selection,
    votes_needed,
)

ALL_NEGATIVE = bytes(8)


def listed(matrix, records, **settings):
    counts = np.zeros((2, matrix.shape[1]), int)
    for point, label in records:
        counts[int(label > 0), point] += 1
    return list_chunk(Hypotheses(matrix), counts, ListSettings(**settings))


@pytest.mark.parametrize(
    ("matrix", "records", "settings", "expected"),
    [
        (thresholds(8), [], {}, set()),
        (thresholds(8), [(2, -1), (5, 1)], {}, {3, 4, 5}),
        (thresholds(8), [(2, -1), (5, 1)], {"depth": 1}, {4}),
        (points(8), [(0, -1), (1, -1)], {}, {ALL_NEGATIVE}),
        (points(8), [(0, -1), (1, -1), (2, -1)], {}, {3, 4, 5, 6, 7}),
        (points(8), [(0, -1)] * 99 + [(1, 1)], {}, {ALL_NEGATIVE}),
        (points(8), [(0, -1)] * 98 + [(1, 1)], {}, {1}),
        (points(8), [(0, -1)] * 99 + [(1, 1)], {"step": 0}, {1}),
        (points(8), [(0, -1)] * 99 + [(1, 1)], {"rounds": 0}, {1}),
        (points(8), [(0, -1), (1, -1)], {"work": 0}, {2, 3, 4, 5, 6, 7}),
    ],
)
def test_known_lists(matrix, records, settings, expected):
    assert set(listed(matrix, records, **settings)) == expected


@pytest.mark.parametrize("work", [0, 500, 100_000])
def test_a_list_is_short_distinct_and_unaffected_by_other_chunks(work):
    rng, shared = np.random.default_rng(work), Hypotheses(intervals(16))
    settings = ListSettings(length=3, work=work)
    for counts in rng.poisson(0.1, (40, 2, 16)):
        entries = list_chunk(shared, counts, settings)
        assert len(set(entries)) == len(entries) <= 3
        assert entries == list_chunk(Hypotheses(intervals(16)), counts, settings)


@pytest.mark.parametrize("bad", [{"length": 0}, {"depth": 0}, {"rounds": -1}, {"step": -1}])
def test_impossible_settings_are_refused(bad):
    with pytest.raises(ValueError, match="at least"):
        ListSettings(**bad)


def test_the_best_point_must_stand_out_and_ties_ignore_order():
    assert best_point({"a": 2, "b": 1}, size=100) == "a"
    assert best_point({"a": 1}, size=100) is None
    assert best_point({}, size=1) is None
    assert best_point({"a": 2, "b": 2}, size=9) == best_point({"b": 2, "a": 2}, size=9)


def test_known_selection_probabilities():
    lists = [["a"]] * 45 + [["b"]] * 40
    expected = {"a": 0.86693, "b": 0.07116, None: 0.06191}
    assert votes_needed(256, 1, 1e-6) == pytest.approx(39.72, abs=0.005)
    assert chunks_needed(256, 1, 1e-6) == 96
    assert sparse_law(lists, 256, 1, 1e-6) == pytest.approx(expected, abs=5e-6)
    random = Random(0)
    drawn = Counter(sparse_selection(lists, 256, 1, 1e-6, random) for _ in range(3000))
    assert {name: n / 3000 for name, n in drawn.items()} == pytest.approx(expected, abs=0.02)


def test_selection_survives_huge_weights():
    assert sparse_law([["a"]] * 5000, 1, 1e6, 1e-300) == {"a": 1, None: 0}


@pytest.mark.parametrize(("epsilon", "delta"), [(0, 0.1), (math.nan, 0.1), (1, 0), (1, 1)])
def test_selection_refuses_an_impossible_budget(epsilon, delta):
    with pytest.raises(ValueError, match="epsilon"):
        sparse_law([], 1, epsilon, delta)


def test_selection_refuses_a_list_too_long_to_be_private():
    with pytest.raises(ValueError, match="privacy allows 1"):
        sparse_law([["a", "b"]], 1, 1, 1e-6)


def test_points_need_a_uniform_mixture():
    mixture, gap = closest_mixture(Hypotheses(points(5)), np.zeros(5, bool))
    assert mixture == pytest.approx([0.2] * 5)
    assert gap == pytest.approx(0.2)
    random = Random(0)
    drawn = {make_proper(Hypotheses(points(5)), np.zeros(5, bool), random) for _ in range(40)}
    assert drawn == set(range(5))


def test_a_member_of_the_class_stays_itself():
    hypotheses = Hypotheses(np.vstack([points(5)[:4], np.zeros(5, bool)]))
    assert closest_mixture(hypotheses, np.zeros(5, bool))[1] == 0
    assert make_proper(hypotheses, np.zeros(5, bool), Random(0)) == 4


def test_a_mixture_differs_by_at_most_its_gap_at_every_point():
    rng = np.random.default_rng(3)
    for _ in range(30):
        hypotheses, labels = Hypotheses(rng.random((12, 8)) < 0.3), rng.random(8) < 0.3
        mixture, gap = closest_mixture(hypotheses, labels)
        assert mixture.sum() == pytest.approx(1)
        assert (mixture @ (hypotheses.matrix != labels)).max() == pytest.approx(gap)
