"""Marks that keep deleted ids and forgotten subjects from coming back."""

import math
from collections.abc import Collection, Iterable, Mapping
from itertools import takewhile

import msgspec

from unlearnd.engine.journal import Commit
from unlearnd.engine.keys import Hashed
from unlearnd.schemas.journal import MARK, Mark, journal_key

_marks = msgspec.json.Decoder(Mark)


class Suppressions:
    def __init__(self, model: str, commit: Commit, stored: Mapping[bytes, bytes]) -> None:
        self._prefix = journal_key(MARK, model)
        self._commit = commit
        marks = [(target, _marks.decode(value)) for target, value in stored.items()]
        self._subjects = {target for target, mark in marks if mark.until is None}
        timed = (item for item in marks if item[1].until is not None)
        self._ids = dict(sorted(timed, key=lambda item: _end(item[1])))  # new ones are appended

    @property
    def ids(self) -> Collection[bytes]:
        return self._ids.keys()

    @property
    def first_end(self) -> float:
        return min(map(_end, self._ids.values()), default=math.inf)

    def has_either(self, id: bytes, subject: bytes | None) -> bool:
        return id in self._ids or subject in self._subjects

    def has_any(self, ids: Iterable[bytes], subjects: Iterable[bytes | None]) -> bool:
        marks_an_id = bool(self._ids) and not self._ids.keys().isdisjoint(ids)
        return marks_an_id or (bool(self._subjects) and not self._subjects.isdisjoint(subjects))

    def blocks_subject(self, subject: Hashed | None) -> bool:
        return subject is not None and not self._subjects.isdisjoint(subject.marked_as)

    def blocks_id(self, id: Hashed, at: float, feed: bool) -> bool:
        marks = map(self._ids.get, id.marked_as)
        return any(mark and at < _end(mark) and not (feed and mark.feed) for mark in marks)

    def mark_subject(self, subject: bytes) -> None:
        self._subjects.add(subject)
        self._commit.put(self._prefix + subject, Mark())

    def mark_id(self, id: bytes, until: float, feed: bool = False) -> None:
        # A feed's delete must not turn a person's request into a mark that the feed may lift.
        earlier = self._ids.pop(id, None)
        until = max(until, _end(earlier)) if earlier else until  # the clock may have gone back
        self._ids[id] = mark = Mark(until, feed and (earlier is None or earlier.feed))
        # A `delete` may be given a subject's hash as its `target`. That subject's mark must stay.
        if id not in self._subjects:
            self._commit.put(self._prefix + id, mark)

    def lift(self, id: bytes) -> None:
        if self._ids.pop(id, None) and id not in self._subjects:
            self._commit.entries[self._prefix + id] = None

    def expire(self, now: float) -> None:
        for id, _ in list(takewhile(lambda item: _end(item[1]) <= now, self._ids.items())):
            self.lift(id)


def _end(mark: Mark) -> float:
    return math.inf if mark.until is None else mark.until
