"""The journal's entries, as a log of segments. A segment is one row that holds many entries.

A commit only appends. The latest entry under a key counts, and a tombstone deletes the key. A
*sweep* removes the rest, a step at a time: it deletes some segments and appends their live entries
again. It goes from old to new, so a tombstone outlasts the values that it hides.

`secure_delete` zeroes a deleted row, but not the stale copies that SQLite leaves in a page's unused
space when it moves rows between pages. So each row begins with a page of padding. That pushes its
entries onto overflow pages, which belong to one row, never move, and are zeroed with it.
"""

import sqlite3
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate, islice
from operator import add, length_hint

import msgspec

from unlearnd.schemas.errors import DamagedJournal
from unlearnd.workers.database import execute_in_bulk
from unlearnd.workers.storage.seal import checksum

Entries = Mapping[bytes, bytes | None]  # None is a tombstone

SEGMENTS = """
CREATE TABLE segments (number INTEGER PRIMARY KEY, padding BLOB NOT NULL, entries BLOB NOT NULL)
"""
STEP_BYTES = 2**20  # a commit waits for at most one step of an erasure
_SMALL_BYTES = 2**15  # a sweep merges smaller segments, to save their padding
_SIZES = 2**32  # more than any entry's

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(dict[bytes, bytes | None]).decode


class Segments:
    """Knows where the live entries are, and so which segments need sweeping.

    `appending` and `sweeping` yield the change to the journal's checksum. The caller commits
    inside the block, and only then do they take note of what was written. What was appended is
    indexed later still, in `catch_up`, which the caller may run while it waits for the next commit.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._padding: int = db.execute("PRAGMA page_size").fetchone()[0]
        # By key: its segment's number times `_SIZES`, plus its size. A pair takes far more memory.
        self._places: dict[bytes, int] = {}
        self._sizes: dict[int, int] = {}  # by segment
        self._untidy: set[int] = set()  # the segments that are small, or hold what is not live
        self._unswept: list[int] = []  # by the sweep that is under way, oldest last
        self._unindexed: deque[tuple[int, Entries]] = deque()  # each with its segment's number
        self._last = self._live_bytes = 0
        self.stored_bytes = 0

    def load(self) -> Iterator[Entries]:
        """Read every segment, oldest first. This comes before any other use."""
        for number, data in self._db.execute("SELECT number, entries FROM segments ORDER BY 1"):
            self._note(number, len(data), entries := _decoded(data))
            self.catch_up()
            yield entries

    def holds(self, entries: Entries) -> bool:
        """Whether appending them would change nothing."""
        self.catch_up()
        return all(self._value(key) == value for key, value in entries.items())

    @contextmanager
    def appending(self, entries: Entries) -> Iterator[int]:
        segments = dict(enumerate(_packed(entries), self._last + 1))
        rows = [(number, _encode(segment)) for number, segment in segments.items()]
        insert = "INSERT INTO segments VALUES (?, zeroblob(?), ?)"
        self._db.executemany(insert, [(number, self._padding, data) for number, data in rows])
        yield checksum(rows)
        for number, data in rows:
            self._note(number, len(data), segments[number])

    def catch_up(self) -> None:
        while self._unindexed:
            self._index(*self._unindexed.popleft())

    @property
    def wasteful(self) -> bool:
        """Until `catch_up`, what was just appended counts as waste, and what it hides as live."""
        return self.stored_bytes > 1.5 * self._live_bytes + STEP_BYTES

    @property
    def mid_sweep(self) -> bool:
        return bool(self._unswept)

    @property
    def step_bytes(self) -> int:
        """What the sweep's next step rewrites."""
        return sum(self._sizes[number] for number in self._next_step())

    def begin_sweep(self) -> None:
        """By its end, all that has been deleted or replaced so far is gone."""
        self.catch_up()
        self._unswept = sorted(self._untidy, reverse=True)

    @contextmanager
    def sweeping(self) -> Iterator[int]:
        """The sweep's next step."""
        self.catch_up()
        rows = self._read(numbers := self._next_step())
        live = {
            key: value
            for number, data in rows
            for key, value in _decoded(data).items()
            if self._places.get(key, 0) // _SIZES == number
        }
        # First, so that the live entries go to the same pages and the file need not grow.
        self._for_each("DELETE FROM segments", numbers)
        with self.appending(live) as added:
            yield added - checksum(rows)
        self.catch_up()  # while the swept segments are still known
        for number in numbers:
            self._unswept.pop()
            self._untidy.remove(number)
            self.stored_bytes -= self._sizes.pop(number)

    def _next_step(self) -> list[int]:
        oldest_first = list(islice(reversed(self._unswept), STEP_BYTES // self._padding))
        counts = _counts_that_fit(self._sizes[number] for number in oldest_first)
        return oldest_first[: next(counts, 0)]

    def _note(self, number: int, size: int, entries: Entries) -> None:
        if size < _SMALL_BYTES:
            self._untidy.add(number)
        self._sizes[number] = size + self._padding
        self.stored_bytes += size + self._padding
        self._last = number
        self._unindexed.append((number, entries))

    def _index(self, number: int, entries: Entries) -> None:
        places, start, live_bytes = self._places, number * _SIZES, self._live_bytes
        for key, value in entries.items():
            if old := places.get(key):
                self._untidy.add(old // _SIZES)
                live_bytes -= old % _SIZES
            if value is None:
                places.pop(key, None)
                self._untidy.add(number)
            else:
                places[key] = start + (length := len(key) + len(value))
                live_bytes += length
        self._live_bytes = live_bytes

    def _value(self, key: bytes) -> bytes | None:
        rows = self._read([self._places[key] // _SIZES] if key in self._places else [])
        return next((_decoded(data).get(key) for _, data in rows), None)

    def _read(self, numbers: Sequence[int]) -> list[tuple[int, bytes]]:
        return self._for_each("SELECT number, entries FROM segments", numbers)

    def _for_each(self, sql: str, numbers: Sequence[int]) -> list[tuple[int, bytes]]:
        sql += " WHERE number IN ({rows})"
        return execute_in_bulk(self._db, sql, [(number,) for number in numbers])


def _packed(entries: Entries) -> Iterator[Entries]:
    """Into segments that one step can sweep. Most commits fit one, and need no copy."""
    sizes = map(add, map(len, entries), map(length_hint, entries.values()))  # 0 for a tombstone
    items = iter(entries.items())
    for count in _counts_that_fit(sizes):
        yield entries if count == len(entries) else dict(islice(items, count))


def _counts_that_fit(sizes: Iterable[int]) -> Iterator[int]:
    """How many come in each run of up to `STEP_BYTES`. One that is larger stands alone."""
    ends, start = list(accumulate(sizes, initial=0)), 0
    while start + 1 < len(ends):
        stop = max(bisect_right(ends, ends[start] + STEP_BYTES) - 1, start + 1)
        yield stop - start
        start = stop


def _decoded(data: bytes) -> Entries:
    try:
        return _decode(data)
    except (msgspec.DecodeError, TypeError):
        raise DamagedJournal("a segment of the journal cannot be read") from None
