"""The wall clock, held against one that cannot jump."""

import logging
import time

from unlearnd.schemas.times import spell

log = logging.getLogger("unlearnd")
_JUMP = 60.0  # seconds; less than this is not worth a warning


class SteadyClock:
    def __init__(self) -> None:
        self._first_offset = self._offset = time.time() - time.monotonic()

    def now(self) -> float:
        """The time, less any jump ahead since we started. It errs early, so suppressions last."""
        offset = time.time() - time.monotonic()
        if abs(jump := offset - self._offset) > _JUMP:
            log.warning(
                "the system clock jumped %s %s; receipts carry its time, so see that it is right",
                spell(abs(jump)),
                "ahead" if jump > 0 else "back",
            )
        self._offset = offset
        return time.monotonic() + min(offset, self._first_offset)


steady_clock = SteadyClock()  # one for the process, since a shard may be restored during a jump
