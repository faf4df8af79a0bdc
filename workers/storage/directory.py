"""The data directory: one process uses it, and a lost journal is not taken for a first start."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

import filelock

from unlearnd.schemas.errors import DamagedJournal, StorageError
from unlearnd.schemas.signing import Secrets
from unlearnd.workers.database import explaining_errors
from unlearnd.workers.secrets_file import create_secrets, read_secrets
from unlearnd.workers.storage.files import log_of, size_of, writing
from unlearnd.workers.storage.upgrade import FILE_FORMAT
from unlearnd.workers.storage.witness import Witness

log = logging.getLogger("unlearnd")

JOURNAL = "journal.sqlite"
WAY_BACK = (
    "Put the latest backup in an empty data directory as journal.sqlite, with the same secrets "
    "file, start there, and run `unlearnd reapply` on the receipts that you exported. With no "
    "backup, start with only the secrets file, run `reapply`, and send the records again"
)
_SMALLEST_DATABASE = 512


def occupy(data: Path) -> AbstractContextManager[object]:
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        return filelock.FileLock(data / "lock", blocking=False).acquire()
    except filelock.Timeout:
        raise StorageError(
            f"another unlearnd is using {data}; stop it, or give this one its own --data"
        ) from None
    except OSError as error:
        raise StorageError(f"cannot use {data} for data: {error.strerror}") from None


@contextmanager
def naming_the_way_back() -> Iterator[None]:
    try:
        yield
    except DamagedJournal as error:
        raise StorageError(f"{error}. {WAY_BACK}") from None


def prepare(data: Path, secrets_file: Path | None) -> Secrets:
    """See that there is a journal, and return the secrets. A first start makes both."""
    first_start = not has_journal(journal := data / JOURNAL)
    path = secrets_file or data / "secrets.json"
    if first_start and not secrets_file and not path.exists():
        secrets = create_secrets(path)
    else:
        secrets = read_secrets(path)
        if first_start:
            log.warning(
                "%s has no journal, so this is a first start. If these secrets have been used "
                "before, run `unlearnd reapply` before records come back",
                data,
            )
    if first_start:
        _create(journal)
    return secrets


def has_journal(journal: Path) -> bool:
    """Asked before SQLite is, which would start an empty one and delete the write-ahead log."""
    if journal.exists():
        if size_of(journal) < _SMALLEST_DATABASE:
            raise DamagedJournal(f"{journal} is empty or cut short")
        return True
    for trace in (Witness(journal).path, log_of(journal)):
        if trace.exists():
            raise DamagedJournal(
                f"{journal} is missing, though {trace.name} shows that there was one"
            )
    return False


def require_journal(data: Path) -> None:
    """SQLite goes on writing to a deleted file, and all of that is lost when it stops."""
    if not (journal := data / JOURNAL).exists():
        raise StorageError(
            f"no event was applied: {journal} was deleted or moved. Export the receipts now, and "
            f"then stop the service. {WAY_BACK}"
        )


def _create(journal: Path) -> None:
    """With its first page, so that no crash leaves an empty file."""
    with (
        writing(journal) as draft,
        explaining_errors(journal),
        closing(sqlite3.connect(draft)) as db,
    ):
        db.execute(f"PRAGMA user_version = {FILE_FORMAT}")
