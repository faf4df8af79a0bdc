import numpy as np
import pytest

from unlearnd.learning.convex import anchor_kernels, kernels
from unlearnd.learning.convex.inverses import FollowingInverse
from unlearnd.learning.convex.preconditioners import regularised_inverse

WIDTH, PENALTY = 40, 0.01


@pytest.mark.parametrize("changes", [1, 63, 64, 150])
def test_a_following_inverse_steps_as_a_fresh_one_would(changes):
    random = np.random.default_rng(changes)
    columns = np.array([random.choice(WIDTH, 4, replace=False) for _ in range(200)], np.uint32)
    values, weights = random.random((200, 4)) / 2, random.random(200)
    X = np.zeros((200, WIDTH))
    np.put_along_axis(X, columns.astype(int), values, axis=1)
    held = random.random(200) < 0.5

    def hessian():
        return X[held].T * weights[held] @ X[held]

    inverse = FollowingInverse(hessian(), PENALTY)
    for row in random.integers(200, size=changes):
        held[row] = not held[row]
        inverse.follow(weights[row] if held[row] else -weights[row], values[row], columns[row])

    vectors = np.zeros((5, WIDTH))
    vectors[kernels.RESIDUAL] = residual = random.standard_normal(WIDTH)
    inverse.step(vectors)
    expected = -np.linalg.solve(hessian() + PENALTY * np.eye(WIDTH), residual)
    np.testing.assert_allclose(vectors[kernels.OFFSET], expected, rtol=1e-8)


def test_the_step_for_one_row_foresees_the_residual_that_it_leaves():
    random, l2, size = np.random.default_rng(0), 1e-3, 150
    X, gradient = random.random((200, WIDTH)) / 4, random.standard_normal(WIDTH)
    hessian, row, pull, penalty = X.T @ X, X[:1], 0.3, 200 * l2
    vectors, figures = random.standard_normal((5, WIDTH)), np.zeros(1, anchor_kernels.FIGURES)
    figures["l2"], figures["size"], figures["measured_size"] = l2, size, size + 3

    def residual(count):
        centre, offset = vectors[kernels.CENTRE], vectors[kernels.OFFSET]
        return gradient + hessian @ offset + count * l2 * (centre + offset)

    vectors[kernels.RESIDUAL] = residual(size + 3)
    direction = np.linalg.solve(hessian + penalty * np.eye(WIDTH), row[0])
    length = anchor_kernels.step_for_row(row, None, 0, pull, direction, penalty, vectors, figures)
    np.testing.assert_allclose(vectors[kernels.RESIDUAL], residual(size), atol=1e-12)
    assert length == pytest.approx(np.linalg.norm(residual(size)))


@pytest.mark.parametrize("least", [0, -2 * PENALTY])
def test_a_matrix_is_inverted_even_if_it_is_not_positive_definite(least):
    axes = np.linalg.qr(np.random.default_rng(0).random((WIDTH, WIDTH)))[0]
    hessian = axes * np.linspace(least, 1, WIDTH) @ axes.T
    product = regularised_inverse(hessian, PENALTY) @ (hessian + PENALTY * np.eye(WIDTH))
    np.testing.assert_allclose(product, np.eye(WIDTH), atol=1e-10)
