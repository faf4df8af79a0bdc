"""Tells the liveness probe how long the oldest piece of work has waited."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Watchdog:
    def __init__(self) -> None:
        self._started: dict[object, float] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._started[work := object()] = time.monotonic()
        try:
            yield
        finally:
            del self._started[work]

    @property
    def longest_wait(self) -> float:
        now = time.monotonic()
        return now - min(self._started.values(), default=now)
