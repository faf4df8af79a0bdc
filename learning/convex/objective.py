"""What every convex method minimises."""

from dataclasses import dataclass

import numpy as np

from unlearnd.learning.convex.arrays import Array, Matrix
from unlearnd.learning.convex.losses import Loss


@dataclass(frozen=True)
class Objective:
    """F(θ) = Σℓ(θ·x, y)/size + (l2/2)‖θ‖². The intercept is one more regularised column."""

    loss: Loss
    l2: float
    X: Matrix
    y: Array
    size: float  # the number of rows (1 if there are none), or a private model's declared size

    def thinned(self, stride: int) -> "Objective":
        """An estimate of F from every so many rows."""
        if stride <= 1:
            return self
        y = self.y[::stride].copy()  # a strided view would have its loops compiled anew
        return Objective(self.loss, self.l2, self.X[::stride], y, self.size / stride)

    def value(self, theta: Array) -> float:
        losses = self.loss.value(self.X @ theta.T, self.y)
        return float(losses.sum() / self.size + self.l2 / 2 * np.vdot(theta, theta))

    def gradient(self, theta: Array) -> Array:
        summed: Array = self.loss.slope(self.X @ theta.T, self.y).T @ self.X
        return summed / self.size + self.l2 * theta
