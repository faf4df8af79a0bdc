"""A copy of the journal at one commit, made while the service goes on."""

import sqlite3
from contextlib import closing
from pathlib import Path

from unlearnd.schemas.errors import DamagedJournal, StorageError
from unlearnd.workers.database import DiskFull, explaining_errors, has_table
from unlearnd.workers.storage.directory import JOURNAL, has_journal, naming_the_way_back
from unlearnd.workers.storage.files import writing
from unlearnd.workers.storage.inspection import check_contents, check_structure
from unlearnd.workers.storage.seal import Seal
from unlearnd.workers.storage.segments import Segments
from unlearnd.workers.storage.witness import Witness


def back_up(data: Path, file: Path, replace: bool = False) -> None:
    journal = data / JOURNAL
    if sqlite3.sqlite_version_info < (3, 27):
        raise StorageError(
            f"a backup needs SQLite 3.27, and this Python has {sqlite3.sqlite_version}; stop the "
            f"service and copy {journal} instead"
        )
    with naming_the_way_back():
        _check_paths(journal, file, replace)
        commits = Witness(journal).read()  # first, so that the snapshot cannot be older
        with writing(file) as draft:
            try:
                _copy(journal, draft, commits)
            except DiskFull:
                megabytes = journal.stat().st_size // 10**6 + 1
                raise StorageError(
                    f"cannot write {file}: the disk is full; a backup takes about {megabytes:,} MB"
                ) from None
            except DamagedJournal:
                raise
            except StorageError as error:  # SQLite does not say which of the two files failed
                raise StorageError(f"cannot copy to {file}, or {error}") from None
            _check_paths(journal, file, replace)  # the name may have been taken meanwhile


def _copy(journal: Path, draft: Path, commits: int) -> None:
    """`VACUUM INTO` reads one snapshot, and copies only rows, never a page's stale bytes."""
    with explaining_errors(journal):
        with closing(sqlite3.connect(f"{journal.absolute().as_uri()}?mode=ro", uri=True)) as db:
            db.execute("VACUUM INTO ?", (str(draft.absolute()),))
        with closing(sqlite3.connect(draft)) as copy:
            check_structure(copy, journal, commits)
            seal = check_contents(copy, journal)
            if has_table(copy, "segments"):
                _sweep(copy, seal)


def _sweep(copy: sqlite3.Connection, seal: Seal) -> None:
    """Remove what awaits erasure. A draft needs no rollback journal, which would hold that too."""
    copy.executescript("PRAGMA journal_mode = OFF; PRAGMA secure_delete = ON; BEGIN")
    segments, total = Segments(copy), seal.checksum or 0
    for _ in segments.load():
        pass
    segments.begin_sweep()
    while segments.mid_sweep:
        with segments.sweeping() as change:
            total += change
    Seal(seal.commits, total).write(copy)
    copy.commit()


def _check_paths(journal: Path, file: Path, replace: bool) -> None:
    data = journal.parent
    try:
        if not has_journal(journal):
            raise StorageError(
                f"{data} holds no journal; give --data the directory that `unlearnd serve` uses. "
                "A Kafka worker has none: back up its topics"
            )
        if file.parent.resolve().is_relative_to(data.resolve()):
            raise StorageError(f"{file} is inside the data directory; keep backups elsewhere")
        if file.exists() and not replace:
            raise StorageError(f"{file} exists; choose another name, or replace it with --force")
    except OSError as error:
        raise StorageError(f"cannot use {error.filename}: {error.strerror}") from None
