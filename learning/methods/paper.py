"""The five algorithms of Descent-to-Delete, by the names that a config gives them."""

from unlearnd.learning.methods.base import MethodType
from unlearnd.learning.methods.descent import Descent
from unlearnd.learning.methods.distributed import Distributed
from unlearnd.learning.methods.perfect import Perfect
from unlearnd.learning.methods.regularized import Regularized, RegularizedWeak

PAPER_METHODS: dict[str, MethodType] = {
    "descent": Descent,
    "perfect": Perfect,
    "regularized": Regularized,
    "regularized-weak": RegularizedWeak,
    "distributed": Distributed,
}
