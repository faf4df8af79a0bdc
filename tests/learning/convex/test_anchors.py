"""Rows with anchors of their own, and limits that are found from the rows."""

import copy

import numpy as np
import pytest
from scipy import sparse

from support.optimum import optimum
from unlearnd.learning import Unlearner
from unlearnd.learning.convex import kernels
from unlearnd.learning.convex.anchor import Anchor
from unlearnd.learning.convex.certificate import SeenLimits
from unlearnd.learning.convex.products import gram
from unlearnd.learning.convex.rows import Batch, PackedRows
from unlearnd.learning.convex.solvers import Solver


def one_hot(loss, count, seed=0):
    """Three features of ten categories each, some of them rare, and two numbers."""
    random = np.random.default_rng(seed)
    kinds = np.minimum(random.geometric(0.4, (count, 3)) - 1, 9)
    X = np.c_[np.eye(10)[kinds].reshape(count, 30), random.uniform(-1, 1, (count, 2))] / 2.3
    X[random.random(X.shape) < 0.05] = 0
    scores = X @ np.random.default_rng(9).normal(0, 2, (32, 3)) + random.normal(size=(count, 3))
    if loss == "softmax":
        return X, scores.argmax(axis=1) * 1.0
    return X, (scores[:, 0] > 0) * 1.0 if loss == "logistic" else np.tanh(scores[:, 0] / 3)


def history(unlearner, loss, held):
    """Single deletions, bursts and replacements. In the middle, a full row makes all rows dense."""
    random, (X, y) = np.random.default_rng(1), one_hot(loss, 400, seed=2)
    X[200] = 0.17
    for step in range(400):
        gone = random.choice(list(held), 7 if step % 10 == 0 else 1, replace=False).tolist()
        unlearner.delete_many(gone)
        for id in gone:
            del held[id]
        if step % 4 == 0:
            id = next(iter(held)) if step % 8 else 10_000 + step
            unlearner.add(id, sparse.csr_array(X[[step]]) if step % 3 else X[step], y[step])
            held[id] = X[step], y[step]
        yield tuple(map(np.array, zip(*held.values(), strict=True)))


def test_the_bound_and_the_sums_hold_while_anchors_part_ways(loss):
    X, y = one_hot(loss, 3000)
    unlearner, best, drifts = Unlearner(loss, l2=1e-4, classes=3).fit(X, y), None, set()
    method = unlearner.method
    for step, left in enumerate(history(unlearner, loss, dict(enumerate(zip(X, y, strict=True))))):
        if step % 19:
            continue
        best = optimum(loss, *left, 1e-4, start=best)
        assert np.linalg.norm(unlearner.secret - best) <= method.bound + 1e-8 < method.tolerance
        sums, rows = method._tracker.sums, sparse.csr_array(method.rows.X).toarray()
        anchors = sums._anchors[: len(rows)]
        hessian = method.loss.hessian(rows, method.loss.curvature(anchors, method.rows.y))
        assert np.linalg.norm(hessian - sums._hessian_sum) <= sums._hessian_error
        drift = method.loss.reach(rows @ sums.centre.T - anchors).max()
        assert drift <= sums._record["drift"] + 1e-14
        assert method.loss.reach(rows @ (sums.theta - sums.centre).T).max() <= sums.reach + 1e-14
        drifts.add(round(drift, 6))
    assert len(drifts) > 2 or loss == "ridge"


def test_bare_rows_retrain_as_a_fresh_start_does_bit_for_bit():
    X, y = one_hot("logistic", 500)
    used = Unlearner().fit(np.r_[X, np.full((1, 32), 0.17)], np.r_[y, 1])
    used.delete(500)
    used.retrain()
    assert sparse.issparse(used.method.rows.X)
    assert np.array_equal(used.secret, Unlearner().fit(X, y).secret)


@pytest.mark.parametrize("width", [4, 32])
def test_sparse_rows_of_any_form_can_join_dense_ones(width):
    X, y = (part[..., -width:] if part.ndim > 1 else part for part in one_hot("logistic", 300))
    unlearner = Unlearner(l2=1e-2).fit(X, y)
    untidy = sparse.csr_array(([0.2, 0.3, 0.4, 0.5], [3, 1, 3, 0], [0, 3, 4]), (2, width))
    unlearner.add_many(["a", "b"], untidy, [1, 0])
    best = optimum("logistic", np.r_[X, untidy.toarray()], np.r_[y, 1, 0], 1e-2)
    assert np.linalg.norm(unlearner.secret - best) <= unlearner.method.bound + 1e-8


def test_seen_limits_find_the_features_and_hold_for_a_row_that_breaks_their_pattern():
    rows, limits = PackedRows(9, 1), SeenLimits(9)
    X = np.array([np.eye(9)[a] / 2 - np.eye(9)[b] / 4 for a in range(4) for b in range(4, 9)])
    rows.add(Batch(range(20), X, np.ones(20)))
    limits.take_in(rows.X)
    assert limits.spans.tolist() == [[4, 0.5, 1], [9, 0.25, 1]]
    limits.take_in(row := np.array([[0.5, 0.5, 0, 0, 0, 0, 0, 0, 0.7]]))
    assert limits.largest_score(np.ones(9)) == pytest.approx(row.sum())


@pytest.mark.parametrize("side", range(1, 14))
def test_a_product_from_one_triangle_is_the_whole_product(side):
    random = np.random.default_rng(side)
    half, vector, product = random.random((side, side)), *random.random((2, side))
    kernels.multiply(half + half.T, vector, product)
    assert product == pytest.approx((half + half.T) @ vector, rel=1e-14)


def assert_certified_through_more_changes(unlearner, X, y):
    for id in range(100, 260, 4):
        unlearner.delete_many([id, id + 1, id + 2])
        unlearner.add(id, X[id], y[id])
        unlearner.delete(id + 3)
        held = [id for id in range(len(y)) if id in unlearner]
        best = optimum("logistic", X[held], y[held], 1e-3, start=unlearner.secret)
        assert np.linalg.norm(unlearner.secret - best) <= unlearner.method.bound + 1e-8


def test_a_copy_goes_on_as_its_original_would():
    X, y = one_hot("logistic", 1500)
    assert_certified_through_more_changes(copy.deepcopy(Unlearner(l2=1e-3).fit(X, y)), X, y)


def test_so_does_a_copy_that_is_made_after_a_deletion():
    X, y = one_hot("logistic", 1500)
    unlearner = Unlearner(l2=1e-3).fit(X, y)
    unlearner.delete(0)
    assert_certified_through_more_changes(copy.deepcopy(unlearner), X, y)


@pytest.mark.parametrize(
    ("owner", "name", "work"),
    [
        (Solver, "approach", Unlearner.retrain),
        (Anchor, "take_anchors", lambda unlearner: unlearner.delete_many([50, 51])),
        (Anchor, "_absorb_gradients", lambda u: [u.delete(id) for id in range(900, 1500)]),
    ],
)
def test_ctrl_c_leaves_no_false_certificate(owner, name, work, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    X, y = one_hot("logistic", 1500)
    unlearner = Unlearner(l2=1e-3).fit(X, y)
    unlearner.delete_many(range(20))
    monkeypatch.setattr(owner, name, interrupt)
    with pytest.raises(KeyboardInterrupt):
        work(unlearner)
    monkeypatch.undo()
    assert_certified_through_more_changes(unlearner, X, y)


def test_a_sparse_row_with_a_column_past_its_width_is_refused():
    unlearner = Unlearner().fit(*one_hot("logistic", 50))
    with pytest.raises(ValueError, match="must be < 32"):
        unlearner.add("a", sparse.csr_array(([0.5], [32], [0, 1]), (1, 32)), 1)


@pytest.mark.parametrize("length", range(1, 9))
def test_a_gram_of_packed_rows_is_the_dense_one(length):
    random, rows = np.random.default_rng(length), PackedRows(24, length)
    X = random.permuted(random.random((50, 24)) * (np.arange(24) < length), axis=1)
    X[random.random(X.shape) < 0.2] = 0
    rows.add(Batch(range(50), X, np.ones(50)))
    weights = random.random(50)
    assert gram(rows.X, weights) == pytest.approx(X.T * weights @ X, rel=1e-13)


def test_a_sparse_step_skips_only_the_negligible_entries():
    random = np.random.default_rng(0)
    half, vectors = random.random((9, 9)), random.normal(size=(5, 9))
    large = vectors[kernels.RESIDUAL] * (np.abs(vectors[kernels.RESIDUAL]) > 0.5)
    expected = vectors[kernels.OFFSET] - 1.1 * (half + half.T) @ large
    kernels.sparse_step(vectors, half + half.T, 1.1, 0.5)
    assert vectors[kernels.OFFSET] == pytest.approx(expected)
