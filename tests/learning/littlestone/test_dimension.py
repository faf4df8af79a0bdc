"""Dimension, SOA and irreducibility, against their plain definitions on sets of rows."""

from functools import cache
from itertools import combinations_with_replacement, product

import numpy as np
import pytest

from unlearnd.learning.littlestone.dimension import Search, littlestone_dimension, standard_optimal
from unlearnd.learning.littlestone.hypotheses import (
    Hypotheses,
    intervals,
    points,
    stumps,
    thresholds,
)
from unlearnd.learning.littlestone.irreducibility import cut_along, find_reduction
from unlearnd.schemas.errors import ConfigError

FIVE_FUNCTIONS = np.vstack([points(5)[:4], np.zeros(5, bool)])


def rows_of(hypotheses, subclass=-1):
    rows = hypotheses.matrix.tolist()
    return frozenset(tuple(row) for index, row in enumerate(rows) if subclass >> index & 1)


def restrict(rows, x, label):
    return frozenset(row for row in rows if row[x] == label)


def domain(rows):
    return range(len(next(iter(rows))))


@cache
def ldim(rows):
    if not rows:
        return -1
    splits = [(restrict(rows, x, True), restrict(rows, x, False)) for x in domain(rows)]
    return max((1 + min(ldim(a), ldim(b)) for a, b in splits if a and b), default=0)


def plain_soa(rows):
    return [ldim(restrict(rows, x, True)) >= ldim(restrict(rows, x, False)) for x in domain(rows)]


@cache
def irreducible(rows, k):
    return k == 0 or all(
        any(
            ldim(side) == ldim(rows) and irreducible(side, k - 1)
            for side in (restrict(rows, x, True), restrict(rows, x, False))
        )
        for x in domain(rows)
    )


def soa(hypotheses, subclass=None):
    return standard_optimal(hypotheses, subclass or hypotheses.whole, Search()).tolist()


def reduction(hypotheses, k):
    return find_reduction(hypotheses.whole, k, hypotheses.columns, Search())


@pytest.fixture(scope="module")
def small_classes():
    rng = np.random.default_rng(6)
    shapes = zip(rng.integers(1, 14, 500), rng.integers(1, 9, 500), strict=True)
    return [Hypotheses(rng.random(shape) < rng.uniform(0.1, 0.6)) for shape in shapes]


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        *((thresholds(2**d), d) for d in range(11)),
        *((points(size), 1) for size in (2, 5, 256)),
        (list(product((-1, 1), repeat=4)), 4),
        *zip(map(intervals, (4, 8, 16, 32, 64)), (3, 4, 6, 8, 10), strict=True),
        *zip(map(stumps, (2, 3, 3, 4), (4, 4, 8, 8)), (3, 4, 5, 5), strict=True),
        (FIVE_FUNCTIONS, 1),
    ],
)
def test_known_dimensions(matrix, expected):
    assert littlestone_dimension(Hypotheses(matrix)) == (expected, expected)


def test_stumps_hold_each_constant_once():
    assert list(map(len, map(stumps, (2, 3, 3, 4), (4, 4, 8, 8)))) == [14, 20, 44, 58]


def test_a_search_out_of_work_gives_bounds():
    low, high = littlestone_dimension(Hypotheses(intervals(32)), work=300)
    assert 1 <= low < 8 <= high


@pytest.mark.parametrize("matrix", [[], [[]], [1, -1], [[1, 0]], [[1, 2]], [["a"]]])
def test_a_malformed_matrix_is_refused(matrix):
    with pytest.raises(ConfigError):
        Hypotheses(matrix)


def test_five_functions_are_three_but_not_four_irreducible():
    hypotheses = Hypotheses(FIVE_FUNCTIONS)
    assert soa(hypotheses) == [False] * 5
    assert reduction(hypotheses, 3) is None
    assert len(reduction(hypotheses, 4)) == 4


def test_the_soa_of_points_is_no_point():
    hypotheses = Hypotheses(points(5))
    assert soa(hypotheses) == [False] * 5
    assert reduction(hypotheses, 3) is None
    assert reduction(hypotheses, 4)


@pytest.mark.parametrize(("size", "reducible_at"), [(7, 2), (8, 1)])
def test_the_soa_of_thresholds_is_the_middle_one(size, reducible_at):
    hypotheses = Hypotheses(thresholds(size))
    assert soa(hypotheses) == hypotheses.matrix[3].tolist()
    assert reduction(hypotheses, reducible_at - 1) is None
    assert reduction(hypotheses, reducible_at)


def test_dimension_and_soa_agree_with_brute_force(small_classes):
    for hypotheses in small_classes:
        rows = rows_of(hypotheses)
        assert littlestone_dimension(hypotheses) == (ldim(rows), ldim(rows))
        assert Search().dimension(hypotheses.whole, hypotheses.columns) == ldim(rows)
        assert soa(hypotheses) == plain_soa(rows)
    assert {ldim(rows_of(each)) for each in small_classes} == {0, 1, 2, 3}


def test_lemma_1_only_the_soas_label_keeps_an_irreducible_dimension(small_classes):
    cases = [each for each in small_classes if reduction(each, 1) is None and each.whole > 1]
    assert len(cases) > 50
    for hypotheses in cases:
        rows = rows_of(hypotheses)
        for x, label in enumerate(soa(hypotheses)):
            assert ldim(restrict(rows, x, label)) == ldim(rows) > ldim(restrict(rows, x, not label))


def test_lemma_2_an_irreducible_subclass_of_equal_dimension_has_the_same_soa(small_classes):
    rng, cases = np.random.default_rng(2), 0
    for hypotheses in small_classes:
        for subclass in set(rng.integers(1, hypotheses.whole + 1, 60).tolist()):
            rows = rows_of(hypotheses, subclass)
            if ldim(rows) == ldim(rows_of(hypotheses)) and irreducible(rows, 1):
                assert soa(hypotheses, subclass) == soa(hypotheses)
                cases += subclass != hypotheses.whole
    assert cases > 100


@pytest.mark.parametrize("k", [1, 2, 3])
def test_irreducible_means_that_k_soa_labels_keep_the_dimension(small_classes, k):
    for hypotheses in small_classes:
        rows, labels = rows_of(hypotheses), soa(hypotheses)
        fixed = (
            frozenset(row for row in rows if all(row[x] == labels[x] for x in xs))
            for xs in combinations_with_replacement(domain(rows), k)
        )
        assert irreducible(rows, k) == all(ldim(each) == ldim(rows) for each in fixed)


@pytest.mark.parametrize("k", [1, 2, 3])
def test_a_reduction_is_never_invented_and_lowers_every_piece(small_classes, k):
    for hypotheses in small_classes:
        rows, path = rows_of(hypotheses), reduction(hypotheses, k)
        if path is None:
            assert irreducible(rows, 1)
            continue
        pieces = cut_along(hypotheses.whole, path)
        assert not irreducible(rows, k)
        assert sum(pieces) == hypotheses.whole
        assert all(ldim(rows_of(hypotheses, piece)) < ldim(rows) for piece in pieces)
