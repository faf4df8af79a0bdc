import numpy as np
import pytest
from scipy import sparse

from unlearnd.learning.convex import kernels
from unlearnd.learning.convex.losses import ScalarLoss, build_loss
from unlearnd.learning.convex.objective import Objective
from unlearnd.learning.convex.products import gram


@pytest.fixture
def problem(loss, sample):
    X, y = sample(loss, 30)
    objective = Objective(build_loss(loss, 3, huber_width=0.3), 0.01, X, y, 30)
    return objective, np.random.default_rng(1).standard_normal(objective.loss.shape(4))


def differences(function, theta):
    steps = 1e-5 * np.eye(theta.size).reshape(-1, *theta.shape)
    return np.array([np.ravel(function(theta + h) - function(theta - h)) / 2e-5 for h in steps])


def hessian(loss, X, y, theta):
    return loss.hessian(X, loss.curvature(X @ theta.T, y))


def test_derivatives_match_finite_differences(problem):
    objective, theta = problem
    loss, X, y = objective.loss, objective.X, objective.y
    gradient = differences(objective.value, theta).reshape(theta.shape)
    assert objective.gradient(theta) == pytest.approx(gradient, abs=1e-8)
    summed = hessian(loss, X, y, theta)
    expected = differences(objective.gradient, theta)
    assert summed / 30 + 0.01 * np.eye(theta.size) == pytest.approx(expected, abs=1e-7)
    bent = loss.bend(loss.curvature(X @ theta.T, y), X @ theta.T).T @ X
    assert bent.ravel() == pytest.approx(summed @ theta.ravel())


@pytest.mark.parametrize("name", ["logistic", "ridge", "huber"])
@pytest.mark.parametrize("score", [-800.0, -40.0, -0.3, 0.0, 1.1, 40.0, 800.0])
def test_one_records_derivatives_match_the_arrays(name, score):
    loss, y = build_loss(name), np.ones(1)
    assert isinstance(loss, ScalarLoss)
    slope = kernels.slope(loss.code, loss.width, score, 1.0)
    curvature = kernels.curvature(loss.code, loss.width, score / 2, 1.0)
    assert slope == pytest.approx(loss.slope(np.array([score]), y)[0], abs=1e-15)
    assert curvature == pytest.approx(loss.curvature(np.array([score / 2]), y)[0], abs=0)


def test_sparse_rows_give_the_gram_matrix_of_dense_ones():
    random = np.random.default_rng(0)
    X, weights = random.random((50, 7)) * (random.random((50, 7)) < 0.4), random.random(50)
    assert gram(sparse.csr_array(X), weights) == pytest.approx(X.T * weights @ X)


def test_no_record_exceeds_the_constants(loss, sample):
    X, y = sample(loss, 400)
    loss, random = build_loss(loss, 3, huber_width=0.3), np.random.default_rng(2)
    for x, label in zip(X[:, None], y[:, None], strict=True):
        theta, step = random.standard_normal((2, *loss.shape(4))) * [random.uniform(0.01, 2)]
        gradient = loss.slope(x @ theta.T, label).T @ x
        assert np.linalg.norm(gradient) <= loss.lipschitz(np.linalg.norm(theta))
        assert loss.value(x @ (0 * theta).T, label)[0] <= loss.at_zero + 1e-15
        before, after = hessian(loss, x, label, theta), hessian(loss, x, label, theta + step)
        assert np.linalg.eigvalsh(before)[-1] <= loss.smoothness + 1e-12
        reach = loss.reach(x @ step.T)[0]
        assert reach <= loss.concordance * np.linalg.norm(step)
        assert np.linalg.eigvalsh(np.exp(reach) * before - after)[0] > -1e-12 * np.exp(reach)


@pytest.mark.parametrize("spread", [0, 1, 1000])
@pytest.mark.parametrize("count", [0, 1, 5000])
def test_the_logistic_total_is_the_sum_of_the_values(spread, count):
    random, loss = np.random.default_rng(0), build_loss("logistic")
    scores, y = random.normal(0, spread, count), random.integers(2, size=count) * 1.0
    assert loss.total(scores, y) == pytest.approx(loss.value(scores, y).sum(), rel=1e-14, abs=1e-15)
