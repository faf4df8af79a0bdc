"""`regularized` and `regularized-weak`, Theorems 10 and 30 of Descent-to-Delete.

Both take a loss with no penalty and choose one for themselves, unless `l2` is given: they
unlearn with any penalty, and the paper's only balances its bias against the noise.
"""

from dataclasses import replace

from unlearnd.learning.convex.paper.descent import Descent
from unlearnd.learning.convex.paper.theorems import Problem, Theorem9, Theorem10, Theorem30

DEFAULT_RADIUS = 10.0
WEAK_ITERATIONS = 1000


class Regularized(Descent):
    kind: type[Theorem10] = Theorem10

    def _default_radius(self) -> float:
        return DEFAULT_RADIUS

    def _build(self, problem: Problem, iterations: int) -> Theorem9:
        l2 = self.settings.l2 or self.kind.balanced_l2(problem, iterations)
        return self.kind(problem, l2, iterations)


class RegularizedWeak(Regularized):
    kind = Theorem30

    def _for_noise(self, problem: Problem, sigma: float) -> Theorem9:
        """With the paper's penalty σ falls only as I^(−1/8), so raise the penalty past some I."""
        theorem = super()._for_noise(problem, sigma)
        if self.settings.l2 or theorem.iterations <= WEAK_ITERATIONS:
            return theorem
        theorem = self._build(problem, WEAK_ITERATIONS)
        while theorem.sigma > sigma:
            theorem = replace(theorem, l2=1.02 * theorem.l2)
        return theorem
