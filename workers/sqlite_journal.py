"""The embedded journal: one SQLite file, shared with the catalog so that both commit at once."""

import asyncio
import sqlite3

from unlearnd.engine.journal import Commit, Encoded
from unlearnd.schemas.errors import StorageError
from unlearnd.schemas.journal import JOURNAL_FORMAT, RELEASE, split_key
from unlearnd.schemas.outputs import decode_output
from unlearnd.workers.catalog import Catalog
from unlearnd.workers.database import Database, execute_in_bulk

_SETUP = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
PRAGMA cache_size = -65536;
PRAGMA wal_autocheckpoint = 16384;
PRAGMA busy_timeout = 100;
CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB NOT NULL);
PRAGMA user_version = {JOURNAL_FORMAT};
"""


class SqliteJournal:
    def __init__(self, database: Database) -> None:
        self.catalog = Catalog(database)
        self._database = database

    async def restore(self) -> dict[bytes, bytes]:
        entries = await self._database.run(_open)
        await self.catalog.create()
        for key, data in entries.items():
            if key.startswith(RELEASE):
                self.catalog.latest[split_key(key)[1]] = Encoded(decode_output(data), data)
        return entries

    async def write(self, commit: Commit) -> None:
        def put(db: sqlite3.Connection) -> None:
            entries = commit.entries.items()
            gone = [(key,) for key, value in entries if value is None]
            execute_in_bulk(db, "DELETE FROM entries WHERE key IN ({rows})", gone)
            execute_in_bulk(db, "REPLACE INTO entries VALUES {rows}", [e for e in entries if e[1]])

        await self.catalog.add(commit.outputs, together_with=put)

    async def erase(self) -> tuple[str, ...]:
        await self._database.run(_rewrite)
        while not await self._database.run(_empty_log):
            await asyncio.sleep(0.2)  # someone is reading, most likely a backup
        return ("journal", "write-ahead log")


def _open(db: sqlite3.Connection) -> dict[bytes, bytes]:
    if (found := db.execute("PRAGMA user_version").fetchone()[0]) > JOURNAL_FORMAT:
        raise StorageError(f"the journal has format {found}, newer than ours; upgrade unlearnd")
    db.executescript(_SETUP)
    return dict(db.execute("SELECT key, value FROM entries"))


def _rewrite(db: sqlite3.Connection) -> None:
    """Copy the live entries to new pages, and zero all of the old ones.

    `secure_delete` zeroes a deleted row, but not the stale copies that SQLite leaves in a page's
    unused space when it moves rows between pages.
    """
    db.executescript("""
        BEGIN;
        CREATE TABLE fresh (key BLOB PRIMARY KEY, value BLOB NOT NULL);
        INSERT INTO fresh SELECT * FROM entries;
        DROP TABLE entries;
        ALTER TABLE fresh RENAME TO entries;
        COMMIT;
    """)


def _empty_log(db: sqlite3.Connection) -> bool:
    """Move the write-ahead log into the file, cut it to nothing, and see that both happened."""
    return tuple(db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()) == (0, 0, 0)
