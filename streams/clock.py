"""Reads the time for the engine, and notices when the system's clock jumps."""

import logging
import time

from unlearnd.engine.inputs import Now
from unlearnd.schemas.times import spell

log = logging.getLogger("unlearnd")
_JUMP = 60.0  # seconds; less than this is not worth a warning


class Clock:
    def __init__(self) -> None:
        self._first_offset = self._offset = time.time() - time.monotonic()

    def now(self) -> Now:
        wall, uptime = time.time(), time.monotonic()
        if abs(jump := wall - uptime - self._offset) > _JUMP:
            log.warning(
                "the system clock jumped %s %s; receipts carry its time, so see that it is right",
                spell(abs(jump)),
                "ahead" if jump > 0 else "back",
            )
        self._offset = wall - uptime
        return Now(wall, trusted=min(wall, uptime + self._first_offset), uptime=uptime)


clock = Clock()  # one for the process, so that a shard restored after a jump still knows of it
