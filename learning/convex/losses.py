"""The four losses, as functions of a record's score θ·x and its label.

θ has the shape (d,), and `scores = X @ θ.T` the shape (n,). For softmax they are (classes, d) and
(n, classes), and norms are Frobenius norms. Every constant assumes ‖x‖ ≤ 1, and for regression
a label in [-1, 1].
"""

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy.special import log_softmax, softmax

from unlearnd.learning.convex import kernels
from unlearnd.learning.convex.arrays import Array, Matrix
from unlearnd.learning.convex.config import HUBER_WIDTH
from unlearnd.learning.convex.products import gram


class Loss(ABC):
    classes: int | None = None  # None for regression
    concordance: float  # c: along a step u the Hessian changes by a factor within e^±c‖u‖
    smoothness: float  # M₀: no record's Hessian is larger
    at_zero: float  # ℓ₀: no record's loss at θ = 0 is larger

    def shape(self, width: int) -> tuple[int, ...]:
        """The shape of θ for rows of this width."""
        return (width,)

    def check_labels(self, y: Array) -> None:
        if self.classes is None:
            if not (np.abs(y) <= 1).all():
                raise ValueError("labels must lie in [-1, 1]: scale them by a fixed range")
        elif not ((y >= 0) & (y < self.classes) & (y == np.floor(y))).all():
            raise ValueError(f"labels must be whole numbers from 0 to {self.classes - 1}")

    @abstractmethod
    def lipschitz(self, radius: float = math.inf) -> float:
        """L₀: no record's gradient is longer while ‖θ‖ ≤ radius."""

    @abstractmethod
    def value(self, scores: Array, y: Array) -> Array: ...

    def total(self, scores: Array, y: Array) -> float:
        return float(self.value(scores, y).sum())

    @abstractmethod
    def slope(self, scores: Array, y: Array) -> Array:
        """The first derivatives by the scores, so the summed gradient is `slope.T @ X`."""

    @abstractmethod
    def curvature(self, scores: Array, y: Array) -> Array:
        """The second derivatives by the scores, in the form that `bend` and `hessian` take."""

    def bend(self, curvature: Array, shifts: Array) -> Array:
        """How the slopes change, to first order, when the scores shift."""
        return curvature * shifts

    @abstractmethod
    def reach(self, shifts: Array) -> Array:
        """For each shift of a row's scores, a τ: its curvature changes by a factor within e^±τ."""

    @abstractmethod
    def hessian(self, X: Array, curvature: Array) -> Array:
        """The rows' summed Hessian by the flattened θ."""


class ScalarLoss(Loss):
    """A loss of one score. Its slope and curvature are in `kernels`."""

    code: int  # its name there
    width = 1.0  # only huber has one

    def slope(self, scores: Array, y: Array) -> Array:
        return kernels.slopes(self.code, self.width, scores, y)

    def curvature(self, scores: Array, y: Array) -> Array:
        return kernels.curvatures(self.code, self.width, scores, y)

    def reach(self, shifts: Array) -> Array:
        reach: Array = np.abs(shifts)
        reach *= self.concordance
        return reach

    def hessian(self, X: Matrix, curvature: Array) -> Array:
        return gram(X, curvature)


class Logistic(ScalarLoss):
    """ln(1 + eˢ) − y·s, for a label of 0 or 1."""

    code = kernels.LOGISTIC
    classes = 2
    concordance = 1.0
    smoothness = 0.25
    at_zero = math.log(2)

    def lipschitz(self, radius: float = math.inf) -> float:
        return 1.0

    def value(self, scores: Array, y: Array) -> Array:
        losses: Array = np.log1p(np.exp(-np.abs(scores))) + np.maximum(scores, 0) - y * scores
        return losses

    def total(self, scores: Array, y: Array) -> float:
        return kernels.logistic_sum(scores, y)


class Softmax(Loss):
    """−ln softmax(s)[y], for a label that is a class's index."""

    classes: int
    concordance = math.sqrt(2)
    smoothness = 0.5

    def __init__(self, classes: int) -> None:
        self.classes = classes
        self.at_zero = math.log(classes)

    def shape(self, width: int) -> tuple[int, ...]:
        return (self.classes, width)

    def lipschitz(self, radius: float = math.inf) -> float:
        return math.sqrt(2)

    def value(self, scores: Array, y: Array) -> Array:
        return np.asarray(-log_softmax(scores, axis=1)[np.arange(len(y)), y.astype(int)])

    def slope(self, scores: Array, y: Array) -> Array:
        slope: Array = softmax(scores, axis=1)
        slope[np.arange(len(y)), y.astype(int)] -= 1
        return slope

    def curvature(self, scores: Array, y: Array) -> Array:
        """The probabilities p, which stand for the matrix diag(p) − ppᵀ."""
        return np.asarray(softmax(scores, axis=1))

    def bend(self, curvature: Array, shifts: Array) -> Array:
        mean: Array = np.einsum("nk,nk->n", curvature, shifts)
        return curvature * (shifts - mean[:, None])

    def reach(self, shifts: Array) -> Array:
        return np.asarray(np.ptp(shifts, axis=1))

    def hessian(self, X: Array, curvature: Array) -> Array:
        rows, width = X.shape
        spread = (curvature[:, :, None] * X[:, None, :]).reshape(rows, self.classes * width)
        hessian = -(spread.T @ spread)
        for k, block in enumerate(np.vsplit(spread.T @ X, self.classes)):
            own = slice(k * width, (k + 1) * width)
            hessian[own, own] += block
        return hessian


class Ridge(ScalarLoss):
    """u²/2 of the residual u."""

    code = kernels.RIDGE
    concordance = 0.0
    smoothness = 1.0
    at_zero = 0.5

    def lipschitz(self, radius: float = math.inf) -> float:
        return radius + 1

    def value(self, scores: Array, y: Array) -> Array:
        return (scores - y) ** 2 / 2


class Huber(ScalarLoss):
    """The smooth w²(√(1 + (u/w)²) − 1) of the residual u. A kink would break the certificate."""

    code = kernels.HUBER
    smoothness = 1.0

    def __init__(self, width: float) -> None:
        self.width = width
        self.concordance = 1.5 / width
        self.at_zero = 1 / (1 + math.hypot(1, 1 / width))

    def lipschitz(self, radius: float = math.inf) -> float:
        return min(self.width, radius + 1)

    def value(self, scores: Array, y: Array) -> Array:
        errors = scores - y
        return np.asarray(errors**2 / (1 + np.sqrt(1 + (errors / self.width) ** 2)))


def build_loss(name: str, classes: int = 2, huber_width: float = HUBER_WIDTH) -> Loss:
    match name:
        case "logistic":
            return Logistic()
        case "softmax":
            return Softmax(classes)
        case "ridge":
            return Ridge()
        case "huber":
            return Huber(huber_width)
    raise ValueError(f"loss must be logistic, softmax, ridge or huber, not {name!r}")
