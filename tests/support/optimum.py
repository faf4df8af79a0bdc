"""The true minimiser, by damped Newton steps that share no code with unlearnd."""

import numpy as np
from scipy import sparse
from scipy.special import logsumexp


def optimum(loss, X, y, l2, classes=3, huber_width=0.1, size=None, start=None):
    """Within 1e-8 of the minimiser of Σℓ/size + (l2/2)‖θ‖²."""
    X = X.toarray() if sparse.issparse(X) else np.asarray(X, float)
    y = np.asarray(y, float)
    size = size or max(len(y), 1)
    shape = (classes if loss == "softmax" else 1, X.shape[1])

    def evaluate(flat):
        values, slopes, curvatures = _terms(loss, X @ flat.reshape(shape).T, y, huber_width)
        hessian = np.einsum("nkl,ni,nj->kilj", curvatures, X, X).reshape(flat.size, flat.size)
        return (
            values.sum() / size + l2 / 2 * flat @ flat,
            (slopes.T @ X).ravel() / size + l2 * flat,
            hessian / size + l2 * np.eye(flat.size),
        )

    theta = np.zeros(shape).ravel() if start is None else np.ravel(start)
    value, gradient, hessian = evaluate(theta)
    for _ in range(500):
        if np.linalg.norm(gradient) / l2 < 1e-8:
            return theta.reshape(shape) if loss == "softmax" else theta
        step = np.linalg.solve(hessian, gradient)
        while (trial := evaluate(theta - step))[0] > value - 1e-4 * step @ gradient + 1e-14:
            step /= 2
        theta, (value, gradient, hessian) = theta - step, trial
    raise AssertionError("the reference solver did not converge")


def slopes(loss, X, y, theta, huber_width=0.1):
    """Each row's derivatives by its scores, as an (n, scores) array."""
    return _terms(loss, X @ np.atleast_2d(theta).T, np.asarray(y, float), huber_width)[1]


def _terms(loss, scores, y, width):
    if loss == "softmax":
        truth = np.eye(scores.shape[1])[y.astype(int)]
        log_p = scores - logsumexp(scores, axis=1, keepdims=True) if len(y) else scores
        p = np.exp(log_p)
        return -(truth * log_p), p - truth, p[:, :, None] * (np.eye(p.shape[1]) - p[:, None, :])
    y = y[:, None]
    if loss == "logistic":
        sign = 2 * y - 1
        value, wrong = np.logaddexp(0, -sign * scores), np.exp(-np.logaddexp(0, sign * scores))
        return value, -sign * wrong, (wrong * (1 - wrong))[:, :, None]
    u = scores - y
    if loss == "ridge":
        return u * u / 2, u, np.ones_like(u)[:, :, None]
    root = np.sqrt(width**2 + u * u)
    return width * (root - width), width * u / root, ((width / root) ** 3)[:, :, None]
