"""`descent`, Theorem 9 of Descent-to-Delete, and what the paper's other methods share with it.

Each training freezes a theorem for the current number of records. Updates then take its steps,
and carry its proof along as `bound`, so that a release never rests on the formulas alone.
"""

import math
from bisect import bisect_left

import numpy as np

from unlearnd.learning.convex.arrays import Array
from unlearnd.learning.convex.method import Method, Settings
from unlearnd.learning.convex.paper.gradient import (
    descend,
    rounding_error,
    steps_to_reach,
    useful_steps,
)
from unlearnd.learning.convex.paper.theorems import Problem, Theorem9
from unlearnd.learning.convex.rows import Batch, Rows
from unlearnd.learning.learner import Uncertified
from unlearnd.schemas.errors import ConfigError

LEAST_SIGMA = 1e-4  # the theorems' σ can be small enough to vanish in a float64 addition
MOST_STEPS = 1_000_000  # in one training
MOST_WORK = 1e12  # steps × records × parameters, in one training


class Descent(Method):
    """A secret model that follows each change with I steps of gradient descent."""

    kind = Theorem9

    def __init__(self, settings: Settings, rows: Rows) -> None:
        super().__init__(settings, rows)
        if (settings.iterations or 0) > MOST_STEPS:
            raise ConfigError(
                f"iterations = {settings.iterations:,} is past the limit of {MOST_STEPS:,}"
            )
        self.updates = 0  # the paper's i
        self._theta = np.zeros(self.shape)
        self._refusal: str | None = None
        self._noticed: set[str] = set()
        if settings.noise is not None and settings.noise < LEAST_SIGMA:
            self.notices.append(f"noise is raised to {LEAST_SIGMA}, the least that is safe")
        self._freeze()

    def update(self, removed: Batch, added: Batch) -> None:
        count = len(removed.ids) + len(added.ids)
        size, trained_on = len(self.rows), self.theorem.problem.records
        if self._refusal or not size:
            self.train()
        elif not trained_on / 2 <= size <= 2 * trained_on:
            self.notices.append(
                f"retraining, since the records went from {trained_on:,} to {size:,}: "
                "the method is tuned for between half and twice as many as it trained on"
            )
            self.train()
        elif self._update_cost(count) > self._training_cost():
            self._notice_once("burst", "retraining whenever that costs less than the updates would")
            self.train()
        else:
            self._follow(removed, added, self._budget(count))
            self.updates += count

    def secret(self) -> Array:
        if self._refusal:
            raise Uncertified(self._refusal)
        return self._theta

    def _train(self) -> None:
        self._freeze()
        self.updates, self.bound = 0, 0.0
        self._theta = np.zeros(self.shape)
        self._refusal = self._reason_to_refuse() if self.rows else None
        if self._refusal:
            self.bound = math.inf
        elif self.rows:
            self._start()
            self._warn_if_drowned()

    # Choosing the theorem's parameters

    def _freeze(self) -> None:
        radius = self.settings.radius or self._default_radius()
        problem = Problem(
            lipschitz=self.loss.lipschitz(radius),
            smoothness=self.loss.smoothness,
            radius=radius,
            records=max(len(self.rows), 1),
            dimension=math.prod(self.shape),
            epsilon=self.settings.epsilon,
            delta=self.settings.delta,
        )
        if self.settings.iterations is None:
            # The noise asked for is published as it is, so that σ says nothing of n.
            self.sigma = max(self.settings.noise_or_default, LEAST_SIGMA)
            self.theorem = self._for_noise(problem, self.sigma)
        else:
            self.theorem = self._for_iterations(problem, self.settings.iterations)
            self.sigma = max(self.theorem.sigma, LEAST_SIGMA)
        self.l2 = self.theorem.l2
        self.tolerance = self.theorem.tolerance(self.sigma)

    def _default_radius(self) -> float:
        """No dataset's minimiser lies outside this ball."""
        return math.sqrt(2 * self.loss.at_zero / self.l2)

    def _build(self, problem: Problem, iterations: int) -> Theorem9:
        return self.kind(problem, self.l2, iterations)

    def _for_iterations(self, problem: Problem, iterations: int) -> Theorem9:
        theorem = self._build(problem, iterations)
        if theorem.sigma < LEAST_SIGMA:
            self._notice_once(
                "floor",
                f"noise is raised to {LEAST_SIGMA}, the least that is safe: "
                f"{self._for_noise(problem, LEAST_SIGMA).iterations:,} iterations would do",
            )
        return theorem

    def _for_noise(self, problem: Problem, sigma: float) -> Theorem9:
        """The theorem with the least I for which this noise is enough."""
        least = bisect_left(
            range(2**62), True, lo=1, key=lambda i: self._build(problem, i).allows(sigma)
        )
        return self._build(problem, least)

    def _reason_to_refuse(self) -> str | None:
        if not rounding_error(self.theorem) < min(self.tolerance, self.sigma) / 2 < math.inf:
            return "rounding: the noise is too small to hide rounding errors; raise noise or l2"
        steps = self._training_cost()
        work = steps * len(self.rows) * math.prod(self.shape)
        if steps > MOST_STEPS or work > MOST_WORK:
            return (
                f"too_much_work: training needs {steps:.2g} gradient steps and {work:.2g} "
                f"multiplications, and the limits are {MOST_STEPS:.0e} and {MOST_WORK:.0e}; "
                'raise l2 or noise, lower iterations, or use method = "checked"'
            )
        if not self.theorem.allows(self.sigma):
            return "too_much_work: no number of iterations is enough; raise l2 or noise"
        return None

    # Learning

    def _budget(self, count: int) -> float:
        """The steps of the next `count` updates. A burst takes them all on its final dataset."""
        upcoming = range(self.updates + 1, self.updates + count + 1)
        return sum(math.ceil(self.theorem.update_steps(i)) for i in upcoming)

    def _update_cost(self, count: int) -> float:
        return useful_steps(self.theorem, self._budget(count))

    def _training_cost(self) -> int:
        return useful_steps(self.theorem, self.theorem.training_steps)

    def _start(self) -> None:
        self._descend(self.theorem.problem.radius, self.theorem.training_steps)

    def _follow(self, removed: Batch, added: Batch, budget: float) -> None:
        self._descend(self.bound + self._movement(removed, added), budget)

    def _movement(self, removed: Batch, added: Batch) -> float:
        """How far a burst can move the minimiser, counting its additions as made first."""
        fewest = len(self.rows) - max(len(added.ids) - len(removed.ids), 0)
        return (len(removed.ids) + len(added.ids)) * self.theorem.influence(fewest)

    def _descend(self, distance: float, budget: float) -> None:
        """Take the paper's steps from this far away, and more if they would not prove enough."""
        rounding = rounding_error(self.theorem)
        needed = steps_to_reach(self.theorem, distance, self.tolerance - rounding)
        steps = max(useful_steps(self.theorem, budget), needed)
        self._theta = descend(self.theorem, self.loss, self.rows.X, self.rows.y, self._theta, steps)
        self.bound = distance * math.exp(-self.theorem.rate * steps) + rounding
        self.passes += steps

    # Telling the operator

    def _warn_if_drowned(self) -> None:
        """Noise moves a score by up to σ, which matters once the scores are not much larger."""
        if self.sigma > np.sqrt(np.mean((self.rows.X @ self._theta.T) ** 2)) / 2:
            self._notice_once(
                "drowned",
                f"noise of {self.sigma:.3g} drowns the model, at {len(self.rows):,} records: "
                "lower noise or raise iterations",
            )
        else:
            self._noticed.discard("drowned")

    def _notice_once(self, topic: str, notice: str) -> None:
        if topic not in self._noticed:
            self._noticed.add(topic)
            self.notices.append(notice)
