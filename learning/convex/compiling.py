"""The ways in which this family's loops are compiled."""

import hashlib
from pathlib import Path
from typing import Any, cast

import numba

from unlearnd.learning.jit import Function, jit

# A compiled loop has the loops and constants that it uses built in, but Numba notices changes to
# its own file alone. So the name that it is kept under holds a digest of all that it may use.
_SOURCES = ("anchor_kernels", "certificate", "compiling", "exponential", "kernels", "rounding")
_DIGEST = hashlib.sha256(
    b"".join(Path(__file__).with_stem(name).read_bytes() for name in _SOURCES)
).hexdigest()[:12]


def compiled(
    function: Function,
    fastmath: set[str] | bool = False,
    inline: bool = False,
    allocates: bool = False,
) -> Function:
    assert function.__module__.rpartition(".")[2] in _SOURCES
    function.__qualname__ += f"_{_DIGEST}"
    # Left unsaid, these would be inherited from whichever caller is compiled first. `_nrt` counts
    # the references to each array, which takes a short loop longer than its work does.
    options: dict[str, Any] = {"fastmath": fastmath, "forceinline": inline, "_nrt": allocates}
    return jit(function, error_model="numpy", **options)


def allocating(function: Function) -> Function:
    """For a loop that makes arrays. The others do not compile if they try to."""
    return compiled(function, allocates=True)


def unchecked(kernel: Function, arguments: tuple[Any, ...]) -> Function:
    """The kernel for arguments like these, without Numba's look at their types in each call.

    Arguments of any other type would crash it. It cannot be pickled.
    """
    return cast(Function, cast(Any, kernel).compile(tuple(map(numba.typeof, arguments))))


def in_any_order(function: Function) -> Function:
    """Lets a sum use vector and fused instructions. NaN and infinity keep their meaning."""
    return compiled(function, fastmath={"reassoc", "contract"})


def inlined(function: Function) -> Function:
    """For a formula in a loop, which can then use vector and fused instructions."""
    return compiled(function, fastmath={"contract"}, inline=True)
