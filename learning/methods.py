"""A released import path. The methods themselves are in `convex/`."""

from unlearnd.learning.convex.checked import Checked
from unlearnd.learning.convex.method import MethodType
from unlearnd.learning.convex.methods import METHODS
from unlearnd.learning.convex.paper import PAPER_METHODS

__all__ = ["METHODS", "PAPER_METHODS", "Checked", "MethodType"]
