"""Files that appear whole or not at all."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from unlearnd.schemas.errors import StorageError

if sys.platform == "darwin":
    import fcntl


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yields an empty draft that only its owner can read. Once on the disk, it becomes `path`."""
    try:
        with tempfile.TemporaryDirectory(prefix=f"{path.name}.partial-", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.touch(mode=0o600)
            yield draft
            _flush(draft, os.O_RDWR)
            draft.replace(path)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from None
    with suppress(OSError):  # Windows and some network disks cannot flush a folder
        _flush(path.parent, os.O_RDONLY)


def size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def log_of(journal: Path) -> Path:
    return journal.with_name(f"{journal.name}-wal")


def _flush(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # where fsync stops at the drive's cache
            with suppress(OSError):  # network disks refuse it
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)
