"""What every convex method minimises."""

from dataclasses import dataclass

import numpy as np

from unlearnd.learning.arrays import Array, Matrix
from unlearnd.learning.losses import Loss


@dataclass(frozen=True)
class Objective:
    """F(θ) = Σℓ(θ·x, y)/size + (l2/2)‖θ‖². The intercept is one more regularised column."""

    loss: Loss
    l2: float
    X: Matrix
    y: Array
    size: int  # the number of rows (1 if there are none), or a private model's declared size

    def value(self, theta: Array) -> float:
        losses = self.loss.value(self.X @ theta.T, self.y)
        return float(losses.sum() / self.size + self.l2 / 2 * np.vdot(theta, theta))

    def gradient(self, theta: Array) -> Array:
        summed: Array = self.loss.slope(self.X @ theta.T, self.y).T @ self.X
        return summed / self.size + self.l2 * theta
