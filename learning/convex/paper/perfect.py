"""`perfect`, Theorem 28 of Descent-to-Delete: the only model that is kept is the published one."""

import math

from unlearnd.learning.convex.arrays import Array
from unlearnd.learning.convex.paper.descent import LEAST_SIGMA, Descent
from unlearnd.learning.convex.paper.theorems import Problem, Theorem9, Theorem28
from unlearnd.learning.convex.rows import Batch
from unlearnd.schemas.errors import ConfigError


class Perfect(Descent):
    """Noises the model as soon as a descent ends, and starts the next from there.

    So `secret` is the release itself, and `bound` and `tolerance` speak of a model that is gone.
    """

    kind = Theorem28
    theorem: Theorem28

    def release(self) -> Array:
        return self.secret().copy()

    def _for_iterations(self, problem: Problem, iterations: int) -> Theorem9:
        theorem = Theorem28(problem, self.l2, iterations)
        if iterations < theorem.least_iterations:
            raise ConfigError(
                f'method = "perfect" needs iterations of at least '
                f"{math.ceil(theorem.least_iterations):,} to undo its own noise, not "
                f"{iterations:,}; a larger l2 needs fewer"
            )
        if theorem.sigma >= LEAST_SIGMA:
            return theorem
        lowered = self._for_noise(problem, LEAST_SIGMA)
        self._notice_once(
            "floor",
            f"iterations is lowered to {lowered.iterations:,}, which is enough for noise of "
            f"{LEAST_SIGMA}, the least that is safe",
        )
        return lowered

    def _train(self) -> None:
        super()._train()
        self._theta = self.noise.add(self._theta, self.sigma)

    def _follow(self, removed: Batch, added: Batch, budget: float) -> None:
        noise = self.theorem.noise_length(self.sigma, self.updates + 1)
        self._descend(self.bound + noise + self._movement(removed, added), budget)
        self._theta = self.noise.add(self._theta, self.sigma)
