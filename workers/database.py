"""SQLite, off the event loop."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from unlearnd.schemas.errors import StorageError

T = TypeVar("T")


class Database:
    """One SQLite connection, used from one thread of its own."""

    def __init__(self, path: Path | str) -> None:
        self._name = str(path) or "the temporary index"
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._connection = sqlite3.connect(path, check_same_thread=False)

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
