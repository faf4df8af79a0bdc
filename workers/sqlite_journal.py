"""The embedded journal: one SQLite file, shared with the catalog so that both commit at once."""

import asyncio
import logging
import sqlite3
from contextlib import suppress
from itertools import count

from unlearnd.engine.journal import Commit, Encoded
from unlearnd.engine.restored import Restored
from unlearnd.schemas.errors import DamagedJournal, UnlearndError
from unlearnd.schemas.journal import RELEASE
from unlearnd.schemas.outputs import Rejection, decode_output
from unlearnd.schemas.status import Obstacle
from unlearnd.workers.catalog import Catalog, insert_outputs
from unlearnd.workers.database import Database, DiskFull, empty_log, has_table
from unlearnd.workers.storage.inspection import check_contents, check_structure, checksum_of
from unlearnd.workers.storage.room import (
    COMMIT,
    ERASURE,
    RESERVE,
    SMALL_COMMIT,
    UPGRADE,
    Room,
    Space,
)
from unlearnd.workers.storage.seal import Seal, checksum
from unlearnd.workers.storage.segments import STEP_BYTES, Segments
from unlearnd.workers.storage.upgrade import entries_in_rows, upgrade
from unlearnd.workers.storage.witness import Witness

log = logging.getLogger("unlearnd")

# Only macOS heeds `fullfsync`: its plain fsync stops at the drive's cache.
_SETUP = """
PRAGMA fullfsync = ON;
PRAGMA synchronous = FULL;
PRAGMA journal_mode = WAL;
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
PRAGMA wal_autocheckpoint = 16384;
PRAGMA busy_timeout = 100;
"""
_ROOM_FOR_A_STEP = SMALL_COMMIT + 3 * STEP_BYTES  # old pages and new in the log, new in the file
_LONG_LOG = 2**21  # bytes; a commit may have to wait for a checkpoint of about so many
_READER = "another process, such as a backup, is reading the journal"


class SqliteJournal:
    _segments: Segments  # once it is restored

    def __init__(self, database: Database) -> None:
        self.catalog = Catalog(database)
        self.room = Room(database)
        self._database = database
        self._witness = Witness(database.path)
        self._seal = Seal()
        self._erasing = asyncio.Lock()
        self._held_up = False  # by a reader
        self._upgraded = False
        self._logged = 0  # bytes of entries and outputs since `_keep_log_short` last acted

    async def restore(self) -> Restored:
        path = self._database.path
        self.room.allow_opening()
        await self._database.run(lambda db: check_structure(db, path, self._witness.read()))
        await self._database.run(lambda db: db.executescript(_SETUP))
        await self.catalog.create()
        self._seal = await self._database.run(lambda db: check_contents(db, path))
        entries = await self._database.run(self._load)
        try:
            for model, data in entries.of_each_model(RELEASE).items():
                self.catalog.latest[model] = Encoded(decode_output(data), data)
        except (UnlearndError, ValueError, TypeError, AttributeError):
            raise DamagedJournal(f"{path} is damaged: one of its entries is unreadable") from None
        return entries

    async def write(self, commit: Commit) -> None:
        """On a full disk, wait for room."""
        await self._ensure_upgraded()
        outputs = [encoded for encoded in commit.outputs if not _for_lack_of_room(encoded)]
        published = sum(len(data) for _, data in outputs)
        space = await self.room.make()

        def transaction(db: sqlite3.Connection) -> int:
            """Returns the bytes that it added to the segments."""
            before = self._segments.stored_bytes
            if space.free < RESERVE and not outputs and self._segments.holds(commit.entries):
                return 0  # a start only repeats the ledgers, and must not wait for room
            db.execute("BEGIN")
            with self._segments.appending(commit.entries) as change:
                self._commit(db, change + checksum(insert_outputs(db, outputs)))
            return self._segments.stored_bytes - before

        def needs(space: Space) -> int:
            size = sum(map(len, filter(None, commit.entries.values())))
            return space.pages_of(len(commit.entries)) + 3 * (size + published)

        size = await self.room.insist(COMMIT, transaction, needs)
        self.catalog.remember(outputs)
        if not (space.lacking() or self._erasing.locked()):
            await self._keep_compact(size)
            if not space.lacking(size + published):  # or the copy could take the last of the room
                self._keep_log_short(size + published)

    async def erase(self) -> tuple[str, ...]:
        await self._ensure_upgraded()
        async with self._erasing:
            await self._database.run(lambda _: self._segments.begin_sweep())
            while self._segments.mid_sweep:
                await self._empty_log()  # so that no step needs room on top of another
                await self.room.make()
                await self.room.insist(ERASURE, self._sweep_if_it_fits, lambda _: _ROOM_FOR_A_STEP)
            await self._empty_log()
        return ("journal", "write-ahead log")

    def obstacles(self) -> list[Obstacle]:
        found = [Obstacle(cause="reader", reason=_READER)] if self._held_up else []
        if lacking := max(self.room.waiting.values(), default=0):
            found.append(Obstacle(cause="disk_space", reason=self.room.advice(lacking)))
        return found

    def _load(self, db: sqlite3.Connection) -> Restored:
        self._segments, restored = Segments(db), Restored()
        self._upgraded = has_table(db, "segments")
        for entries in self._segments.load() if self._upgraded else [entries_in_rows(db)]:
            restored.play(entries.items())
        db.execute("PRAGMA cache_size = -16384")  # not earlier, or it would add to a start's peak
        return restored

    async def _ensure_upgraded(self) -> None:
        """Only before the first change, so that a refused start leaves the old format."""
        if not self._upgraded:
            await self.room.insist(UPGRADE, self._upgrade, lambda space: space.rewrite)

    async def _keep_compact(self, written: int) -> None:
        """Erasures may be rare. So commits sweep too, at twice the pace at which they write."""

        def step(db: sqlite3.Connection) -> None:
            self._segments.catch_up()
            if self._segments.wasteful and not self._segments.mid_sweep:
                self._segments.begin_sweep()
            if self._segments.mid_sweep:
                self._sweep(db)

        with suppress(DiskFull):
            for _ in range(1 + 4 * written // STEP_BYTES):  # a step may be only half full
                if self._segments.mid_sweep or self._segments.wasteful:
                    await self._database.run(step)

    def _keep_log_short(self, written: int) -> None:
        """Between commits, while the next events are applied. SQLite would do it within one."""
        self._logged += written
        if self._logged >= _LONG_LOG:
            self._logged = 0
            self._database.checkpoint_soon()

    def _sweep_if_it_fits(self, db: sqlite3.Connection) -> None:
        """A step that fails leaves the disk full of its log, with no room to empty that."""
        if self.room.measure(db).free < SMALL_COMMIT + self._segments.step_bytes:
            raise DiskFull("the disk has no room for a step of an erasure")
        self._sweep(db)

    def _sweep(self, db: sqlite3.Connection) -> None:
        db.execute("BEGIN")
        with self._segments.sweeping() as change:
            self._commit(db, change)

    def _upgrade(self, db: sqlite3.Connection) -> None:
        segments = upgrade(db)
        self._commit(db, checksum_of(db) - (self._seal.checksum or 0))
        self._segments, self._upgraded = segments, True

    def _commit(self, db: sqlite3.Connection, change: int) -> None:
        seal = Seal(self._seal.commits + 1, (self._seal.checksum or 0) + change)
        seal.write(db)
        self._database.commit_during(self._segments.catch_up)
        self._seal = seal
        self._witness.write(seal.commits)

    async def _empty_log(self) -> None:
        for tries in count():
            if await self.room.insist(ERASURE, empty_log, lambda _: _ROOM_FOR_A_STEP):
                break
            if tries == 3:
                self._held_up = True
                log.warning("erasure has to wait: %s", _READER)
            await asyncio.sleep(0.2)
        self._held_up = False


def _for_lack_of_room(encoded: Encoded) -> bool:
    """Such a rejection is in the request's answer. To store it would take the room it saves."""
    return isinstance(encoded.output, Rejection) and encoded.output.code == "no_room"
