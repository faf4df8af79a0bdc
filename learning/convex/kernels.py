"""The compiled loops of a deletion and of a pass, where numpy's overhead would be most of the time.

Rows are their `values` and `columns`, which are None if each has a value for every column. A loop
takes a row by its index, since making a view of it would cost more than reading it. Matrices are
symmetric and stored whole. Nothing here checks an index.
"""

import math

import numpy as np

from unlearnd.learning.convex.arrays import Array, Columns
from unlearnd.learning.convex.compiling import allocating, compiled, in_any_order, inlined
from unlearnd.learning.convex.exponential import exp

LOGISTIC, RIDGE, HUBER = range(3)
# So many rows, or columns, are summed apart before they join a total, which limits rounding.
BLOCK_ROWS, BLOCK_COLUMNS = 1024, 64
# So many rows stay in the cache between the loops of a pass.
_CACHED_DENSE_ROWS, _CACHED_PACKED_ROWS = BLOCK_ROWS // 16, BLOCK_ROWS // 4
_FACTORS = 512  # of at most 2 each, whose product cannot overflow
# An index that stays unsigned needs no test for a negative one.
_ONE, _TWO, _THREE = map(np.uint64, (1, 2, 3))
# The lines of `vectors`: g, D, G, n·r, and room for a product with a matrix.
CENTRE, OFFSET, GRADIENT, RESIDUAL, PRODUCT = range(5)


@inlined
def slope(loss: int, width: float, score: float, y: float) -> float:
    if loss == LOGISTIC:
        return 1 / (1 + exp(-score)) - y
    return score - y if loss == RIDGE else (score - y) / math.hypot(1, (score - y) / width)


@inlined
def curvature(loss: int, width: float, score: float, y: float) -> float:
    if loss == LOGISTIC:
        odds = exp(-abs(score))  # p(1 − p) would round to 0 where p rounds to 1
        return odds / ((1 + odds) * (1 + odds))
    return 1.0 if loss == RIDGE else math.pow(math.hypot(1, (score - y) / width), -3.0)


@allocating
def slopes(loss: int, width: float, scores: Array, y: Array) -> Array:
    result = np.empty(len(y))
    for i in range(len(y)):
        result[i] = slope(loss, width, scores[i], y[i])
    return result


@allocating
def curvatures(loss: int, width: float, scores: Array, y: Array) -> Array:
    result = np.empty(len(y))
    for i in range(len(y)):
        result[i] = curvature(loss, width, scores[i], y[i])
    return result


@in_any_order
def logistic_sum(scores: Array, y: Array) -> float:
    """Σ ln(1 + eˢ) − y·s. The logarithm is slow, so many rows share that of their product."""
    total = 0.0
    for start in range(0, len(y), _FACTORS):
        product, linear = 1.0, 0.0
        for i in range(np.uint64(start), np.uint64(min(start + _FACTORS, len(y)))):
            product *= 1 + exp(-abs(scores[i]))
            linear += (scores[i] if scores[i] > 0 else 0.0) - y[i] * scores[i]
        total += math.log(product) + linear
    return total


@in_any_order
def dot(left: Array, right: Array) -> float:
    total = 0.0
    for j in range(len(left)):
        total += left[j] * right[j]
    return total


@compiled
def round_in_place(numbers: Array, decimals: int) -> None:
    """As `np.round` does, but with no −0.0."""
    scale = 10.0**decimals
    for j in range(len(numbers)):
        numbers[j] = np.rint(numbers[j] * scale) / scale + 0.0


@in_any_order
def _block_score(values: Array, i: int, start: int, vector: Array) -> float:
    total = 0.0
    for j in range(np.uint64(start), np.uint64(min(start + BLOCK_COLUMNS, len(vector)))):
        total += values[i, j] * vector[j]
    return total


@inlined
def score(values: Array, columns: Columns | None, i: int, vector: Array) -> float:
    total = 0.0
    if columns is None:
        for start in range(0, len(vector), BLOCK_COLUMNS):
            total += _block_score(values, i, start, vector)
        return total
    for k in range(values.shape[1]):  # in order, so that the zeros that fill a row change no bit
        total += values[i, k] * vector[columns[i, k]]
    return total


@inlined
def add_row(factor: float, values: Array, columns: Columns | None, i: int, vector: Array) -> None:
    for k in range(values.shape[1]):
        if columns is None:
            vector[k] += factor * values[i, k]
        else:
            vector[columns[i, k]] += factor * values[i, k]


@inlined
def add_outer(weight: float, values: Array, columns: Columns | None, i: int, matrix: Array) -> None:
    for j in range(values.shape[1]):
        if values[i, j] != 0:
            factor, line = weight * values[i, j], np.uint32(j) if columns is None else columns[i, j]
            for k in range(values.shape[1]):
                if columns is None:
                    matrix[line, k] += factor * values[i, k]
                else:
                    matrix[line, columns[i, k]] += factor * values[i, k]


@compiled
def add_outers(weights: Array, values: Array, columns: Columns | None, matrix: Array) -> None:
    """Add weight·xxᵀ for each row in turn."""
    for i in range(len(weights)):
        add_outer(weights[i], values, columns, i, matrix)


@compiled
def _end_block(block: Array, total: Array) -> None:
    for j in range(len(total)):
        total[j] += block[j]
        block[j] = 0


@in_any_order
def multiply(matrix: Array, vector: Array, product: Array) -> None:
    """`matrix @ vector` from one triangle, four lines at a time. Reading is most of the time."""
    whole = len(vector) - len(vector) % 4
    for j in range(0, whole, 4):
        va, vb, vc, vd = vector[j], vector[j + 1], vector[j + 2], vector[j + 3]
        pa = pb = pc = pd = 0.0
        for k in range(j):
            a, b, c, d = matrix[j, k], matrix[j + 1, k], matrix[j + 2, k], matrix[j + 3, k]
            v = vector[k]
            pa, pb, pc, pd = pa + a * v, pb + b * v, pc + c * v, pd + d * v
            product[k] += va * a + vb * b + vc * c + vd * d
        for line, total in enumerate((pa, pb, pc, pd), j):
            own = matrix[line, j] * va + matrix[line, j + 1] * vb
            product[line] = total + own + matrix[line, j + 2] * vc + matrix[line, j + 3] * vd
    for j in range(whole, len(vector)):
        total = matrix[j, j] * vector[j]
        for k in range(j):
            total += matrix[j, k] * vector[k]
            product[k] += matrix[j, k] * vector[j]
        product[j] = total


@compiled
def step(vectors: Array, inverse: Array, scale: float) -> None:
    """D ← D − scale·inverse·nr."""
    multiply(inverse, vectors[RESIDUAL], vectors[PRODUCT])
    for j in range(len(inverse)):
        vectors[OFFSET, j] -= scale * vectors[PRODUCT, j]


@inlined
def sparse_step(vectors: Array, inverse: Array, scale: float, negligible: float) -> None:
    """`step` for the larger entries of n·r alone. It reads only their lines of the inverse."""
    for line in range(len(inverse)):
        if abs(vectors[RESIDUAL, line]) > negligible:
            factor = scale * vectors[RESIDUAL, line]
            for j in range(len(inverse)):
                vectors[OFFSET, j] -= factor * inverse[line, j]


@allocating
def sum_gradients(
    loss: int,
    width: float,
    values: Array,
    columns: Columns | None,
    y: Array,
    point: Array,
    scores: Array,
) -> tuple[Array, float]:
    """Σ∇ℓ and Σ|slope| at the point, and each row's score, with one read of the rows."""
    block, total, pull = np.zeros_like(point), np.zeros_like(point), 0.0
    cached = _CACHED_DENSE_ROWS if columns is None else _CACHED_PACKED_ROWS
    for start in range(0, len(y), cached):
        end = min(start + cached, len(y))
        # As one loop, each of these three would wait for the one before.
        for i in range(np.uint64(start), np.uint64(end)):
            scores[i] = score(values, columns, i, point)
        weights = slopes(loss, width, scores[start:end], y[start:end])
        for i in range(np.uint64(start), np.uint64(end)):
            add_row(weights[i - np.uint64(start)], values, columns, i, block)
        pull += _sum_of_sizes(weights)
        if end % BLOCK_ROWS == 0 or end == len(y):
            _end_block(block, total)
    return total, pull


@in_any_order
def _sum_of_sizes(numbers: Array) -> float:
    total = 0.0
    for j in range(len(numbers)):
        total += abs(numbers[j])
    return total


@compiled
def score_rows(
    values: Array, columns: Columns, starts: Columns, theta: Array, scores: Array
) -> None:
    """Add each CSR row's product with each line of θ to a column of `scores`."""
    for i in range(len(scores)):
        for line in range(len(theta)):
            start = starts[i]
            while start < starts[i + 1]:
                total, end = 0.0, min(np.uint32(start + BLOCK_COLUMNS), starts[i + 1])
                for k in range(start, end):
                    total += values[k] * theta[line, columns[k]]
                scores[i, line] += total
                start = end


@allocating
def sum_rows(
    values: Array, columns: Columns, starts: Columns, weights: Array, total: Array
) -> None:
    """Add weight·x for CSR rows. Each column of `weights` goes to one line of `total`."""
    block = np.zeros_like(total)
    for start in range(0, len(weights), BLOCK_ROWS):
        for i in range(np.uint64(start), np.uint64(min(start + BLOCK_ROWS, len(weights)))):
            for line in range(len(total)):
                weight = weights[i, line]
                for k in range(starts[i], starts[i + _ONE]):
                    block[line, columns[k]] += weight * values[k]
        _end_block(block.ravel(), total.ravel())


@allocating
def half_gram(
    values: Array, columns: Columns, starts: Columns, rows: Columns, weights: Array, half: Array
) -> None:
    """Add weight·xxᵀ for some CSR rows, with each pair of columns on one side of the diagonal."""
    block = np.zeros_like(half)
    for start in range(0, len(weights), BLOCK_ROWS):
        for place in range(start, min(start + BLOCK_ROWS, len(weights))):
            i, weight = rows[place], weights[place]
            first, end = np.uint64(starts[i]), np.uint64(starts[i + _ONE])
            while end > first and values[end - _ONE] == 0:
                end -= _ONE
            threes = first + (end - first) % _THREE
            for j in range(first, threes):
                for k in range(first, j + _ONE):
                    block[columns[j], columns[k]] += weight * values[j] * values[k]
            for j in range(threes, end, _THREE):  # three lines at a time share their reads
                a, b, c = columns[j], columns[j + _ONE], columns[j + _TWO]
                va, vb, vc = values[j], values[j + _ONE], values[j + _TWO]
                wa, wb, wc = weight * va, weight * vb, weight * vc
                for k in range(first, j + _ONE):
                    column, value = columns[k], values[k]
                    block[a, column] += wa * value
                    block[b, column] += wb * value
                    block[c, column] += wc * value
                block[b, b] += wb * vb
                block[c, b] += wc * vb
                block[c, c] += wc * vc
        _end_block(block.ravel(), half.ravel())


@compiled
def longest_row(X: Array, enough: int) -> int:
    """The most non-zeros in a row, or the first count that is over `enough`."""
    longest = 0
    for i in range(len(X)):
        row, length = X[i], 0
        for j in range(len(row)):
            length += 1 if row[j] != 0 else 0
        longest = max(length, longest)
        if longest > enough:
            break
    return longest


@compiled
def pack(X: Array, values: Array, columns: Columns) -> None:
    """Copy each row's non-zeros to its first places."""
    for i in range(len(X)):
        k = 0
        for j in range(X.shape[1]):
            if X[i, j] != 0:
                values[i, k], columns[i, k] = X[i, j], j
                k += 1


@compiled
def pack_csr(
    data: Array, indices: Columns, starts: Columns, values: Array, columns: Columns
) -> None:
    for i in range(len(values)):
        k = 0
        for entry in range(starts[i], starts[i + 1]):
            if data[entry] != 0:
                values[i, k], columns[i, k] = data[entry], indices[entry]
                k += 1


@compiled
def move_row(
    values: Array, columns: Columns | None, labels: Array, source: int, target: int
) -> None:
    """Leave zeros at the source, even if it is the target."""
    for k in range(values.shape[1]):
        values[target, k] = values[source, k]
        values[source, k] = 0
        if columns is not None:
            columns[target, k] = columns[source, k]
            columns[source, k] = 0
    labels[target] = labels[source]
    labels[source] = 0
