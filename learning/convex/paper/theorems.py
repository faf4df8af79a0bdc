"""The step counts and noise levels of Descent-to-Delete, and nothing else.

Neel, Roth and Sharifi-Malvajerdi, ALT 2021, whose theorem numbers and letters these are. Step
counts are real numbers here, as in the paper; the methods round them up.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

_EXACT = 1e-9  # float64 puts some whole powers, such as 4096^(7/12), a little off


def gap(a: float, epsilon: float) -> float:
    """√(a + ε) − √a, without the cancellation."""
    return epsilon / (math.sqrt(a + epsilon) + math.sqrt(a))


@dataclass(frozen=True)
class Problem:
    """What the theorems know of a task. The constants are those of the loss without a penalty."""

    lipschitz: float  # L₀, on the ball
    smoothness: float  # M₀
    radius: float
    records: int  # n, at training time
    dimension: int
    epsilon: float
    delta: float


@dataclass(frozen=True)
class Theorem9:
    """Strongly convex loss and a secret state: every update takes I steps."""

    problem: Problem
    l2: float  # m
    iterations: int  # I

    @property
    def lipschitz(self) -> float:
        """Of the loss with its penalty."""
        return self.problem.lipschitz + self.l2 * self.problem.radius

    @property
    def step_size(self) -> float:
        """η"""
        return 2 / (self.problem.smoothness + 2 * self.l2)

    @property
    def rate(self) -> float:
        """ln(1/γ), where each step multiplies the distance to the minimiser by γ at most."""
        return math.log1p(2 * self.l2 / self.problem.smoothness)

    @property
    def training_steps(self) -> float:
        """T"""
        return self._steps_from_anywhere(self.lipschitz)

    def update_steps(self, update: int) -> float:
        """Tᵢ, for i from 1."""
        return self.iterations

    @property
    def sigma(self) -> float:
        return self._drift(self.iterations) / self.tolerance(1.0)

    def allows(self, sigma: float) -> bool:
        """Whether the theorem holds with this much noise."""
        return self.sigma <= sigma

    def tolerance(self, sigma: float) -> float:
        """How far from the minimiser both models may be, if noise of this σ is to hide it."""
        return sigma * gap(-math.log(self.problem.delta), self.problem.epsilon) / math.sqrt(2)

    def influence(self, records: float) -> float:
        """The farthest that one of so many records moves the minimiser."""
        return 2 * self.lipschitz / (self.l2 * records)

    def _drift(self, steps: float) -> float:
        """The distance from the minimiser that so many steps an update never exceed."""
        return self.influence(self.problem.records / 2) * self._leftover(steps)

    def _leftover(self, steps: float) -> float:
        """γᵗ/(1 − γᵗ)"""
        return math.exp(-self.rate * steps) / -math.expm1(-self.rate * steps)

    def _steps_from_anywhere(self, lipschitz: float) -> float:
        head_start = self.problem.radius * self.l2 * self.problem.records / lipschitz
        return max(0.0, self.iterations + math.log(head_start) / self.rate)


class Theorem28(Theorem9):
    """No secret state: every update starts from the published model, and must undo its noise."""

    @property
    def least_iterations(self) -> float:
        margin = -math.expm1(-self.rate) * gap(self._b, self.problem.epsilon)
        return math.log(math.sqrt(2 * self.problem.dimension) / margin) / self.rate

    def update_steps(self, update: int) -> float:
        return self.iterations + math.log(self._tail(update)) / self.rate

    @property
    def sigma(self) -> float:
        epsilon = self.problem.epsilon
        return 2 * self._drift(self.iterations) / gap(self._b + 2 * epsilon, epsilon)

    def allows(self, sigma: float) -> bool:
        return self.iterations >= self.least_iterations and self.sigma <= sigma

    def tolerance(self, sigma: float) -> float:
        """It grows no faster than σ, so any σ above the theorem's hides it too."""
        noise = sigma * math.sqrt(2 * self.problem.dimension)
        return self._drift(self.iterations) + self._leftover(self.iterations) * noise

    def noise_length(self, sigma: float, update: int) -> float:
        """A bound on the noise that an update starts from; half of δ pays for its failing."""
        return sigma * math.sqrt(2 * self.problem.dimension) * self._tail(update)

    @property
    def _b(self) -> float:
        return 2 * math.log(2 / self.problem.delta)

    def _tail(self, update: int) -> float:
        return math.log(4 * self.problem.dimension * update / self.problem.delta)


class Theorem10(Theorem9):
    """A merely convex loss, with a penalty that the method adds for itself."""

    @staticmethod
    def balanced_l2(problem: Problem, iterations: int) -> float:
        """The penalty that balances its own bias against the noise."""
        return math.pow(_difficulty(problem) * problem.smoothness**1.5 / iterations, 0.4)

    @property
    def lipschitz(self) -> float:
        return self.problem.lipschitz + 2 * self.l2 * self.problem.radius

    @property
    def training_steps(self) -> float:
        return self._steps_from_anywhere(self.problem.lipschitz)


class Theorem30(Theorem10):
    """As Theorem 10, but update i takes i²·I steps."""

    @staticmethod
    def balanced_l2(problem: Problem, iterations: int) -> float:
        return math.sqrt(_difficulty(problem) * problem.smoothness / math.sqrt(iterations))

    def update_steps(self, update: int) -> float:
        return update**2 * self.iterations

    @property
    def sigma(self) -> float:
        slowness = math.sqrt(self.problem.smoothness / (self.l2 * self.iterations))
        return self.influence(self.problem.records) * slowness / self.tolerance(1.0)


@dataclass(frozen=True)
class Theorem14(Theorem9):
    """The average of K models, each on its own shard of a sample drawn with replacement."""

    oversampling: float = 1.0  # ξ, from 1 to 4/3, for about n^ξ slots. Our method uses 1.

    @cached_property
    def shards(self) -> int:
        """K. Each shard has K slots, so B = K²."""
        n = self.problem.records
        wanted = math.ceil(math.pow(n, self.oversampling / 2) - _EXACT)
        return min(wanted, math.floor(math.pow(n, 2 / 3) + _EXACT))

    @property
    def leverage(self) -> float:
        """ρ: the steps that a changed shard gets for each unit of I."""
        return self.problem.records**2 / self.shards**3

    @property
    def training_steps(self) -> float:
        spread = self.shards**2 * (1 + 10 * math.log(2 / self.problem.delta))
        head_start = 2 * self.problem.radius * self.l2 * spread / self.lipschitz
        return max(0.0, self.leverage * self.iterations + math.log(head_start) / self.rate)

    def update_steps(self, update: int) -> float:
        """Tᵢ is a budget here, of n·Tᵢ record gradients for all changed shards together."""
        tail = 10 * math.log(2 * update / self.problem.delta)
        return tail * (self.iterations + math.log1p(update * tail) / (self.leverage * self.rate))

    def shard_steps(self, budget: float, changed: int) -> int:
        return math.ceil(self.problem.records * budget / (self.shards * changed))

    @property
    def sigma(self) -> float:
        return self._drift(self.leverage * self.iterations) / self.tolerance(1.0)

    def tolerance(self, sigma: float) -> float:
        """Half of δ pays for the event that unusually many slots change."""
        halved = replace(self.problem, delta=self.problem.delta / 2)
        return Theorem9(halved, self.l2, self.iterations).tolerance(sigma)


def _difficulty(p: Problem) -> float:
    noise = p.lipschitz * math.sqrt(-p.dimension * math.log(p.delta))
    return noise / (2 * p.radius * p.epsilon * p.records)
