"""Numba compiles a loop on first use, and keeps it on disk. The loop runs without the GIL."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Only for loops that use none from another file, whose changes Numba would not notice."""
    loop: Any = numba.njit(nogil=True)(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        loop.enable_caching()
    return cast(Function, loop)
