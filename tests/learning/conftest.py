import numpy as np
import pytest


@pytest.fixture(params=["logistic", "softmax", "ridge", "huber"])
def loss(request):
    return request.param


@pytest.fixture
def sample():
    """Draws rows whose columns have very different scales, and noisy labels for a loss."""

    def draw(loss, count, width=4, seed=0):
        random = np.random.default_rng(seed)
        X = random.standard_normal((count, width)) * np.geomspace(1, 0.02, width)
        X /= np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1)
        scores = 2 * X @ np.random.default_rng(99).standard_normal((width, 3))
        scores += random.standard_normal(scores.shape)
        if loss == "softmax":
            return X, scores.argmax(axis=1).astype(float)
        return X, (scores[:, 0] > 0) * 1.0 if loss == "logistic" else np.tanh(scores[:, 0] / 3)

    return draw
