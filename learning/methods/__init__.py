"""The convex unlearning methods, each behind the interface in `base`."""

from unlearnd.learning.methods.base import MethodType
from unlearnd.learning.methods.checked import checked
from unlearnd.learning.methods.paper import PAPER_METHODS

METHODS: dict[str, MethodType] = {"checked": checked, **PAPER_METHODS}
