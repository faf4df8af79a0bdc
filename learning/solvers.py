"""Finds the minimiser of F to a certified distance, in a bounded number of passes."""

import math
from collections import deque

import numpy as np

from unlearnd.learning.arrays import Array
from unlearnd.learning.expansion import Expansion
from unlearnd.learning.objective import Objective
from unlearnd.learning.preconditioners import Preconditioner, precondition

MAX_ROUNDS = 50
MAX_DESCENT_STEPS = 100_000
_ROUND_STEPS = 40
_ROUND_GAIN = 30  # a round ends once it has shrunk the gradient this many times
_MEMORY = 20
_BACKTRACKS = 30


class Solver:
    """Rounds of preconditioned L-BFGS, then, if they fall short, plain gradient descent.

    SciPy's L-BFGS takes no preconditioner, and stops where F's rounding hides its progress, long
    before the gradient is as small as a certificate needs.
    """

    def __init__(self) -> None:
        self.passes = 0
        self._preconditioner: Preconditioner | None = None

    def expand(self, objective: Objective, point: Array) -> Expansion:
        self.passes += 1
        return Expansion(objective, point)

    def minimize(self, objective: Objective, here: Expansion, tolerance: float) -> Expansion:
        """A point whose `distance` is below the tolerance; failing that, the last one reached."""
        for round_ in range(MAX_ROUNDS):
            if here.distance < max(tolerance, 2 * here.resolution):
                break
            if round_ or self._preconditioner is None:  # a warm start keeps the last one
                self._preconditioner = precondition(objective, here.point)
            goal = max(tolerance, here.distance / _ROUND_GAIN)
            here = self._lbfgs(objective, here, self._preconditioner, goal)
        return here if here.distance < tolerance else self._descend(objective, here, tolerance)

    def _lbfgs(
        self, objective: Objective, here: Expansion, preconditioner: Preconditioner, goal: float
    ) -> Expansion:
        history: deque[tuple[Array, Array]] = deque(maxlen=_MEMORY)
        for _ in range(_ROUND_STEPS):
            direction = -_apply_inverse(here.gradient, history, preconditioner)
            there = self._search(objective, here, direction)
            step, change = there.point - here.point, there.gradient - here.gradient
            here = there
            if here.distance < goal or not np.vdot(step, change) > 0:
                break
            history.append((step, change))
        return here

    def _search(self, objective: Objective, here: Expansion, direction: Array) -> Expansion:
        """Backtrack until F falls. Where rounding hides the fall, go by the slope instead."""
        slope = float(np.vdot(here.gradient, direction))
        length = 1.0
        for _ in range(_BACKTRACKS if slope < 0 else 0):
            there = self.expand(objective, here.point + length * direction)
            rise = there.value - here.value
            if abs(rise) <= 1e-12 * (1 + abs(here.value)):
                rise = length * (slope + float(np.vdot(there.gradient, direction))) / 2
            if rise <= 1e-4 * length * slope:
                return there
            length *= max(0.1, length * slope / (2 * (length * slope - rise)))  # a parabola's low
        return here

    def _descend(self, objective: Objective, here: Expansion, tolerance: float) -> Expansion:
        """Descent-to-Delete's steps, each of which shrinks the gradient by γ = (M − λ)/(M + λ)."""
        smoothness = objective.loss.smoothness * max(here.count, 1) / objective.size
        goal = tolerance - here.resolution
        if goal <= here.resolution:
            return here
        steps = math.log(here.distance / goal) / math.log1p(2 * objective.l2 / smoothness)
        for _ in range(math.ceil(steps) if steps <= MAX_DESCENT_STEPS else 0):
            step = 2 / (smoothness + 2 * objective.l2) * here.gradient
            here = self.expand(objective, here.point - step)
            if here.distance < tolerance:
                break
        return here


def _apply_inverse(
    gradient: Array, history: deque[tuple[Array, Array]], preconditioner: Preconditioner
) -> Array:
    """The two-loop recursion (Nocedal and Wright, Numerical Optimization, Algorithm 7.4)."""
    weights = []
    for step, change in reversed(history):
        weights.append(np.vdot(step, gradient) / np.vdot(step, change))
        gradient = gradient - weights[-1] * change
    direction = preconditioner(gradient)
    if history:
        step, change = history[-1]
        direction *= np.vdot(step, change) / np.vdot(change, preconditioner(change))
    for step, change in history:
        direction += (weights.pop() - np.vdot(change, direction) / np.vdot(step, change)) * step
    return direction
