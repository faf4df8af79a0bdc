"""SQLite, off the event loop."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import TypeVar

from unlearnd.schemas.errors import StorageError

T = TypeVar("T")
_BULK_ROWS = 1000


class Database:
    """One SQLite connection, used from one thread of its own."""

    def __init__(self, path: Path | str) -> None:
        self._name = str(path) or "the temporary index"
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._connection = sqlite3.connect(path, check_same_thread=False, cached_statements=16)

    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Do some work as one transaction."""

        def transaction() -> T:
            try:
                with self._connection:
                    return work(self._connection)
            except sqlite3.DatabaseError as error:
                raise StorageError(
                    f"cannot use {self._name}: {error}. Nothing that was acknowledged is lost; "
                    "free some space or mend the disk, then start again"
                ) from None

        return await asyncio.get_running_loop().run_in_executor(self._thread, transaction)

    def close(self) -> None:
        self._thread.shutdown()
        self._connection.close()


def execute_in_bulk(db: sqlite3.Connection, sql: str, rows: Sequence[Sequence[object]]) -> None:
    """Run `sql`, whose {rows} stands for a list of values, on a thousand rows at a time.

    `executemany` takes the GIL back after every row, and so crawls while the event loop is busy.
    """
    for start in range(0, len(rows), _BULK_ROWS):
        part = rows[start : start + _BULK_ROWS]
        row = f"({','.join('?' * len(part[0]))})"
        db.execute(sql.format(rows=",".join([row] * len(part))), [*chain.from_iterable(part)])
