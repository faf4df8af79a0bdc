"""A count of the journal's commits that is kept outside it.

To SQLite, a lost or damaged write-ahead log only means that fewer commits were made. The count
tells the difference. It is written after a commit is durable and before it is acknowledged, and is
never flushed. So kill -9 or a power cut can leave it behind the journal, but never ahead.
"""

import os
import zlib
from contextlib import suppress
from pathlib import Path


class Witness:
    def __init__(self, journal: Path) -> None:
        self.path = journal.with_name("last-commit")

    def read(self) -> int:
        """0 if the file is missing or torn, which a power cut can do."""
        try:
            line = self.path.read_bytes()
            commits = int(line.partition(b" ")[0])
        except (OSError, ValueError):
            return 0
        return commits if line.startswith(_line(commits)) else 0

    def write(self, commits: int) -> None:
        with suppress(OSError):  # the commit stands, and a count that lags raises no alarm
            descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600)
            with os.fdopen(descriptor, "wb", 0) as file:  # in place, so that it needs no space
                file.write(_line(commits))


def _line(commits: int) -> bytes:
    return b"%020d %08x" % (commits, zlib.crc32(b"%d" % commits))
