"""The embedded journal's log of segments, and the upgrade to it, checked on the disk's bytes."""

import asyncio
import itertools
import random
import re
import sqlite3
from contextlib import asynccontextmanager, closing

import pytest

from support.embedded import entries_in, small_disk, started, until
from support.stored import STORED, install
from unlearnd.engine.journal import Commit
from unlearnd.schemas.errors import DamagedJournal, UnlearndError
from unlearnd.workers.database import Database
from unlearnd.workers.sqlite_journal import SqliteJournal
from unlearnd.workers.storage import segments
from unlearnd.workers.storage.backup import back_up

JOURNAL = "journal.sqlite"
TAG = re.compile(rb"<[0-9]{8}>")


class Changes:
    """Random adds, replacements and deletions. Each value repeats a tag of its own."""

    def __init__(self, longest=30):
        self.live = {}
        self._generator, self._tags, self._longest = random.Random(0), itertools.count(), longest

    def next(self, count):
        generator, entries = self._generator, {}
        for _ in range(count):
            key = b"record/m/%d" % generator.randrange(3000)
            tag = b"<%08d>" % next(self._tags)  # twice or more, as a page may end within one
            gone = generator.random() < 0.3
            entries[key] = None if gone else tag * generator.randint(2, self._longest)
        self.live = {key: value for key, value in (self.live | entries).items() if value}
        return entries


def tags(contents):
    return {tag for data in contents for tag in TAG.findall(data)}


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("journal*")}


@asynccontextmanager
async def opened(folder):
    with closing(Database(folder / JOURNAL)) as database:
        journal = SqliteJournal(database)
        yield journal, await journal.restore()


async def assert_erases_down_to(folder, *allowed):
    """A start finds one of the allowed states, and erasure leaves nothing else."""
    async with opened(folder) as (journal, entries):
        assert entries in allowed
        await journal.erase()
        assert tags(files_in(folder).values()) == tags(entries.values())
    assert entries_in(folder / JOURNAL) == entries


class Crashes:
    """Copies a folder before each statement. Each copy is what kill -9 would leave."""

    def __init__(self, folder, monkeypatch):
        self.watching = False
        self._folder, self._states = folder, set()

        def connect(*args, original=sqlite3.connect, **kwargs):
            (db := original(*args, **kwargs)).set_trace_callback(self._copy)
            return db

        monkeypatch.setattr(sqlite3, "connect", connect)

    def folders(self):
        self.watching = False
        for number, files in enumerate(self._states):
            (folder := self._folder / f"crash-{number}").mkdir()
            for name, data in files:
                (folder / name).write_bytes(data)
            yield folder

    def _copy(self, _):
        if self.watching:
            self._states.add(frozenset(files_in(self._folder).items()))


@pytest.fixture
def short_steps(monkeypatch):
    monkeypatch.setattr(segments, "STEP_BYTES", 50_000)


@pytest.mark.parametrize("most", [3, 500])
async def test_erasure_leaves_the_live_values_and_no_other(tmp_path, most):
    changes, generator = Changes(), random.Random(0)
    for _ in range(4):
        async with opened(tmp_path) as (journal, entries):
            assert entries == changes.live
            for _ in range(5):
                for _ in range(20):
                    await journal.write(Commit(changes.next(generator.randint(1, most))))
                await journal.erase()
                assert tags(files_in(tmp_path).values()) == tags(changes.live.values())


async def test_no_entry_lies_on_a_page_that_sqlite_may_rearrange(tmp_path):
    """Rows that move between pages leave copies behind, which `secure_delete` misses."""
    changes = Changes(longest=2)
    async with opened(tmp_path) as (journal, _):
        for count in range(1, 150):  # which gives every way in which a row can be split
            await journal.write(Commit(changes.next(2 * count)))
    data = (tmp_path / JOURNAL).read_bytes()
    pages = [data[start : start + 4096] for start in range(0, len(data), 4096)]
    assert not tags(page for page in pages if page[0] == 13)  # which marks a table's leaf
    assert tags(pages) >= tags(changes.live.values())


async def test_commits_go_on_between_the_steps_of_an_erasure(tmp_path, short_steps):
    changes = Changes()
    async with opened(tmp_path) as (journal, _):
        for _ in range(8):
            await journal.write(Commit(changes.next(400)))
        before, written = tags(changes.live.values()), []
        erasure = asyncio.create_task(journal.erase())
        while not erasure.done():
            await journal.write(Commit(entries := changes.next(50)))
            written += filter(None, entries.values())
        await erasure
        assert len(written) > 150
        assert tags(files_in(tmp_path).values()) <= before | tags(written)
    await assert_erases_down_to(tmp_path, changes.live)


async def test_a_crash_within_an_erasure_brings_nothing_back(tmp_path, short_steps, monkeypatch):
    changes, crashes = Changes(longest=10), Crashes(tmp_path, monkeypatch)
    async with opened(tmp_path) as (journal, _):
        for _ in range(8):
            await journal.write(Commit(changes.next(400)))
        crashes.watching = True
        await journal.erase()
    folders = list(crashes.folders())
    assert len(folders) > 6
    for folder in folders:
        await assert_erases_down_to(folder, changes.live)


@pytest.mark.parametrize(("commits", "size"), [(1000, 10), (100, 100_000), (12, 2_000_000)])
async def test_the_file_stays_small_with_no_erasure(tmp_path, commits, size):
    async with opened(tmp_path) as (journal, _):
        for number in range(commits):
            records = {b"record/m/%d.%d" % (number, n): b"." for n in range(min(size // 10, 100))}
            await journal.write(Commit(records | {b"ledger/m/": bytes(size)}))
    assert (tmp_path / JOURNAL).stat().st_size < 1_500_000 + 3 * size


def in_rows(folder):
    """A journal as the release of format 1 would leave it. Returns its entries."""
    changes = Changes()
    with closing(sqlite3.connect(folder / JOURNAL)) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON")
        db.executescript((STORED / "format-1" / "journal.sql").read_text())
        db.execute("DELETE FROM entries")
        for _ in range(10):
            for key, value in changes.next(1000).items():
                db.execute("DELETE FROM entries WHERE key = ?", (key,))
                if value:
                    db.execute("INSERT INTO entries VALUES (?, ?)", (key, value))
        db.commit()
    assert tags(files_in(folder).values()) > tags(changes.live.values())
    return changes.live


def format_of(folder):
    with closing(sqlite3.connect(folder / JOURNAL)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


async def test_a_crash_within_an_upgrade_loses_nothing(tmp_path, monkeypatch):
    live, crashes = in_rows(tmp_path), Crashes(tmp_path, monkeypatch)
    crashes.watching = True
    async with opened(tmp_path) as (journal, _):
        await journal.write(Commit())
    formats = set()
    for folder in crashes.folders():
        formats.add(format_of(folder))
        await assert_erases_down_to(folder, live)
    assert formats == {1, 3}


async def test_an_upgrade_waits_for_room_and_needs_about_one_journal(tmp_path, caplog):
    async def waiting():
        return "the upgrade of the journal has to wait" in caplog.text

    with small_disk(tmp_path / "disk", 8) as disk:
        live = in_rows(disk.path)
        disk.leave(200_000)
        start = asyncio.create_task(assert_erases_down_to(disk.path, live))
        await until(waiting)
        assert (format_of(disk.path), entries_in(disk.path / JOURNAL)) == (1, live)
        disk.leave(1.1 * (disk.path / JOURNAL).stat().st_size + 400_000)
        await asyncio.wait_for(start, 30)


async def test_a_start_that_is_refused_leaves_the_old_format(deploy):
    deployment = deploy("")
    other_secrets = deployment.secrets.read_bytes()
    install(STORED / "format-1", deployment)
    deployment.secrets.write_bytes(other_secrets)
    with pytest.raises(UnlearndError, match="another hash key"):
        async with started(deployment):
            pass
    assert format_of(deployment.data) == 1


async def test_a_damaged_journal_is_not_upgraded(tmp_path):
    with closing(sqlite3.connect(tmp_path / JOURNAL)) as db:
        db.executescript((STORED / "format-2" / "journal.sql").read_text())
        db.executescript("DELETE FROM entries WHERE value = X'7B7D'")
    with pytest.raises(DamagedJournal, match="checksum"):
        async with opened(tmp_path):
            pass
    assert format_of(tmp_path) == 2


async def test_a_journal_can_be_backed_up_before_its_upgrade(tmp_path):
    for name in ("data", "copy"):
        (tmp_path / name).mkdir()
    live = in_rows(tmp_path / "data")
    back_up(tmp_path / "data", tmp_path / "copy" / JOURNAL)
    assert format_of(tmp_path / "copy") == 1
    assert tags(files_in(tmp_path / "copy").values()) <= tags(live.values())
    await assert_erases_down_to(tmp_path / "copy", live)


async def test_the_write_ahead_log_stays_short_during_a_load(tmp_path):
    """SQLite's own checkpoint would let it reach 64 MB, and then hold a commit up to copy that."""
    async with opened(tmp_path) as (journal, _):
        for number in range(40):
            await journal.write(Commit({b"record/m/%d" % number: bytes(500_000)}))
        assert (tmp_path / f"{JOURNAL}-wal").stat().st_size < 4_000_000
    async with opened(tmp_path) as (_, entries):
        assert len(entries) == 40
