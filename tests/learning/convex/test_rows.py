import numpy as np
import pytest
from scipy import sparse

from unlearnd.learning.convex.rows import Batch, DenseRows, PackedRows, SparseRows

MARKER = 0.123456789
STORES = [DenseRows, SparseRows, lambda width: PackedRows(width, 1)]


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


def buffers(rows):
    return [value for value in vars(rows).values() if isinstance(value, np.ndarray)]


def remove(rows, ids):
    if len(ids) == 1 and isinstance(rows, DenseRows):
        values, columns, y = rows.pop(ids[0])
        X = np.zeros((1, rows.width))
        np.add.at(X[0], slice(None) if columns is None else columns, values)
        return Batch(ids, X, np.array([y]))
    return rows.remove(ids)


@pytest.mark.parametrize("store", STORES)
def test_rows_follow_a_dict_through_bursts(store):
    random, rows, expected = np.random.default_rng(0), store(30), {}
    for step in range(400):
        count = int(random.choice([1, 1, 3, 40]))
        if random.random() < (0.7 if step < 150 else 0.35):
            ids = [f"{random.random()}" for _ in range(count)]
            X, y = (
                random.random((count, 30)) * (random.random((count, 30)) < 0.13),
                random.random(count),
            )
            rows.add(Batch(ids, X, y))
            expected |= {id: [*x, label] for id, x, label in zip(ids, X, y, strict=True)}
        else:
            gone = remove(rows, random.permutation(list(expected))[:count].tolist())
            assert np.c_[dense(gone.X), gone.y].tolist() == [expected.pop(id) for id in gone.ids]
        if step % 50 == 0:
            rows.sort()
            assert rows.ids == sorted(expected)
        if step % 7 == 0:
            held = np.c_[dense(rows.X), rows.y].tolist()
            assert dict(zip(rows.ids, held, strict=True)) == expected


def test_a_full_row_leaves_no_trace_in_the_layout_once_it_is_deleted():
    used, fresh, X = PackedRows(9, 1), PackedRows(9, 1), np.eye(9)[:5]
    for rows in used, fresh:
        rows.add(Batch(range(5), X, np.ones(5)))
    for filled in 3, 9:
        used.add(Batch([5], MARKER * (np.arange(9) < filled)[None], np.ones(1)))
        assert sparse.issparse(used.X) == (filled == 3)
        seen = buffers(used)
        used.pop(5)
        used.sort()
        assert not any(MARKER in buffer for buffer in seen)
        for part in "data", "indices", "indptr":
            assert np.array_equal(getattr(used.X, part), getattr(fresh.X, part))


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("leaving", [[0], [19], [0, 19, 7]])
def test_a_deleted_row_is_zeroed_in_every_buffer_that_ever_held_it(store, leaving):
    rows, seen = store(9), []
    for id in reversed(range(20)):
        value = MARKER if id in leaving else 0.5
        rows.add(Batch([id], np.repeat([[value, 0, 0]], 3, axis=1), np.array([value])))
        seen += buffers(rows)
    rows.sort()
    seen += buffers(rows)
    assert any(MARKER in buffer for buffer in seen)
    remove(rows, leaving)
    assert not any(MARKER in buffer for buffer in seen + buffers(rows))


@pytest.mark.parametrize("store", STORES)
def test_buffers_stay_in_proportion_to_the_rows(store):
    rows, X = store(30), np.repeat([[1.0, 0, 0]], 10, axis=1)
    rows.add(Batch(range(2000), X.repeat(2000, axis=0), np.ones(2000)))
    rows.remove(range(1400))
    for id in range(1400, 1800):
        remove(rows, [id])
    for id in range(2000, 2500):
        rows.add(Batch([id], X, np.ones(1)))
        remove(rows, [id])
    each = 30 * 8 if store is DenseRows else 10 * 12
    assert sum(buffer.nbytes for buffer in buffers(rows)) < 200 * 2 * (each + 24)


def test_an_id_of_another_type_leaves_no_trace_in_the_order():
    rows = DenseRows(1)
    rows.add(Batch([9, "a", 10, 2], np.zeros((4, 1)), np.zeros(4)))
    rows.sort()
    rows.pop("a")
    rows.sort()
    assert rows.ids == [2, 9, 10]
