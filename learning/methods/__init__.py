"""The convex unlearning methods, each behind the interface in `base`."""

from unlearnd.learning.methods.base import MethodType
from unlearnd.learning.methods.checked import Checked
from unlearnd.learning.methods.paper import PAPER_METHODS

METHODS: dict[str, MethodType] = {"checked": Checked, **PAPER_METHODS}
