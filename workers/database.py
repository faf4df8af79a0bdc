"""SQLite, off the event loop."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from unlearnd.schemas.errors import DamagedJournal, StorageError

T = TypeVar("T")
_BULK_ROWS = 250  # a longer statement takes more time to prepare than it saves
_FAULTS_OF_THE_MACHINE = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}


class DiskFull(StorageError):
    """The transaction is rolled back, and may be tried again."""


class Database:
    """One SQLite connection, used from one thread of its own."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self._name = str(path) or "the temporary index"
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._helper = ThreadPoolExecutor(1, "sqlite-helper")
        with explaining_errors(self._name):
            self._connection = sqlite3.connect(path, check_same_thread=False, cached_statements=16)

    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Do some work as one transaction."""

        def transaction() -> T:
            with explaining_errors(self._name), self._connection:
                return work(self._connection)

        return await asyncio.get_running_loop().run_in_executor(self._thread, transaction)

    def commit_during(self, work: Callable[[], None]) -> None:
        """Within `run`. A commit waits for the disk without the GIL, so other work is free then."""
        done = self._helper.submit(work)
        try:
            self._connection.commit()
        finally:
            done.result()

    def checkpoint_soon(self) -> None:
        """Copy the write-ahead log into the file, ahead of later work. Nothing waits for it.

        Like SQLite's own checkpoints it may fail or stop short, which loses no data.
        """
        self._thread.submit(lambda: self._connection.execute("PRAGMA wal_checkpoint").fetchall())

    def close(self) -> None:
        self._thread.shutdown()
        self._helper.shutdown()
        self._connection.close()


@contextmanager
def explaining_errors(name: str | Path) -> Iterator[None]:
    """What SQLite says of a damaged file can quote its bytes, so that is never passed on."""
    try:
        yield
    except sqlite3.ProgrammingError:
        raise
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # without the extended part
        if code == sqlite3.SQLITE_FULL:
            raise DiskFull(f"cannot write {name}: the disk is full; free some space") from None
        if code in _FAULTS_OF_THE_MACHINE:
            raise StorageError(
                f"cannot use {name}: {error}; free some space, or mend the disk or the file's "
                "permissions, then try again"
            ) from None
        raise DamagedJournal(f"{name} is damaged: SQLite cannot read it") from None


def execute_in_bulk(db: sqlite3.Connection, sql: str, rows: Sequence[Sequence[Any]]) -> list[Any]:
    """Run `sql`, whose {rows} stands for a list of values, on many rows at a time.

    `executemany` takes the GIL back after every row, and so crawls while the event loop is busy.
    """
    if not rows:
        return []
    found: list[Any] = []
    width = len(rows[0])
    row = f"({','.join('?' * width)})"
    step = min(_BULK_ROWS, db.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // width)
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        statement = sql.format(rows=",".join([row] * len(part)))
        found += db.execute(statement, [*chain.from_iterable(part)])
    return found


def has_table(db: sqlite3.Connection, name: str) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchall())


def empty_log(db: sqlite3.Connection) -> bool:
    """Move the write-ahead log into the file, cut it to nothing, and see that both happened."""
    return tuple(db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()) == (0, 0, 0)
