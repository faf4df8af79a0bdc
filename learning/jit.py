"""Numba compiles a loop on first use, and keeps it on disk. The loop runs without the GIL."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def jit(function: Function, **options: Any) -> Function:
    """Numba compiles it anew after a change to its own file, but not to any other that it uses."""
    loop: Any = numba.njit(nogil=True, **options)(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        loop.enable_caching()
    return cast(Function, loop)
