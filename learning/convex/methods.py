"""The convex unlearning methods, by the names that a config gives them."""

from unlearnd.learning.convex.checked import Checked
from unlearnd.learning.convex.method import MethodType
from unlearnd.learning.convex.paper import PAPER_METHODS

METHODS: dict[str, MethodType] = {"checked": Checked, **PAPER_METHODS}
