"""The maths, with no I/O and no clock. `Unlearner` is its public face."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from unlearnd.learning.unlearner import Unlearner

__all__ = ["Unlearner"]


def __getattr__(name: str) -> object:
    """Load the solvers on first use: a client that only predicts needs none of them."""
    if name != "Unlearner":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from unlearnd.learning.unlearner import Unlearner

    return Unlearner
