"""The five algorithms of Descent-to-Delete, by the names that a config gives them."""

from unlearnd.learning.convex.method import MethodType
from unlearnd.learning.convex.paper.descent import Descent
from unlearnd.learning.convex.paper.distributed import Distributed
from unlearnd.learning.convex.paper.perfect import Perfect
from unlearnd.learning.convex.paper.regularized import Regularized, RegularizedWeak

PAPER_METHODS: dict[str, MethodType] = {
    "descent": Descent,
    "perfect": Perfect,
    "regularized": Regularized,
    "regularized-weak": RegularizedWeak,
    "distributed": Distributed,
}
