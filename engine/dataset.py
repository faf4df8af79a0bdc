"""Which records a model holds, and whose they are.

Their values live in the journal. A model that follows a feed keeps a copy here too.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from io import BytesIO
from itertools import repeat
from operator import xor
from typing import Any

import msgspec

from unlearnd.engine.journal import Commit
from unlearnd.engine.keys import Hashed
from unlearnd.engine.plain_events import PlainAdds
from unlearnd.schemas.journal import RECORD, StoredRecord, journal_key
from unlearnd.schemas.signing import Blake2b, HashesMany

# With a subject's 16-byte hash and CPython's 33 bytes of overhead, a tag takes exactly 64 bytes.
_DIGEST_BYTES = 15
_DIGEST = Blake2b(_DIGEST_BYTES)
record_digest = _DIGEST.of
_number = int.from_bytes  # each look-up of it would make a new bound method
_Aliases = tuple[tuple[bytes, ...] | None, tuple[bytes, ...]]  # of a record's id, and its subject
_NO_ALIASES: _Aliases = ((), ())
_AS_TYPED: _Aliases = (None, ())

_encoder = msgspec.json.Encoder(order="deterministic")  # equal records, equal bytes


def encode_record(record: StoredRecord) -> bytes:
    """A record of format 1 keeps that form until it is sent again."""
    return _encoder.encode((record.subject, record.values) if record.id_aliases is None else record)


def encode_new(subjects: Iterable[bytes | None], values: Iterable[Any]) -> list[bytes]:
    """As `encode_record` of records that have no aliases. JSON escapes any line break."""
    records = map(StoredRecord, subjects, values, repeat(()))
    return [line[:-1] for line in BytesIO(_encoder.encode_lines(records))]


def record_tag(stored: bytes, subject: bytes | None) -> bytes:
    """What a dataset keeps under a record's id."""
    return record_digest(stored) + (subject or b"")


def record_tags(
    stored: Sequence[bytes], subjects: Iterable[bytes | None], hash_many: HashesMany
) -> list[bytes]:
    """As `record_tag` of each."""
    pairs = zip(hash_many(_DIGEST, stored), subjects, strict=True)
    return [digest + (subject or b"") for digest, subject in pairs]


def fingerprint(id: bytes, tag: bytes) -> int:
    """A record's share of its dataset's digest, which is the XOR of them all."""
    return _number(id + tag[:_DIGEST_BYTES])


class _Index:
    """From a hash to ids. Most hashes have one id, which then needs no set."""

    def __init__(self) -> None:
        self._ids: dict[bytes, bytes | set[bytes]] = {}

    def __getitem__(self, key: bytes) -> set[bytes]:
        found = self._ids.get(key, set())
        return {found} if isinstance(found, bytes) else found

    def add(self, key: bytes, id: bytes) -> None:
        if (found := self._ids.get(key)) is None:
            self._ids[key] = id
        elif isinstance(found, bytes):
            self._ids[key] = {found, id}
        else:
            found.add(id)

    def add_all(self, keys: Iterable[bytes | None], ids: Iterable[bytes]) -> None:
        """An id whose key is None is left out."""
        first = self._ids.setdefault
        for key, id in zip(keys, ids, strict=True):
            if key is not None and first(key, id) is not id:
                self.add(key, id)

    def remove(self, key: bytes, id: bytes) -> None:
        if isinstance(found := self._ids[key], set) and len(found) > 1:
            found.remove(id)
        else:
            del self._ids[key]

    @property
    def most(self) -> int:
        return max(map(len, map(self.__getitem__, self._ids)), default=0)


class Dataset:
    def __init__(self, model: str, commit: Commit, keep_values: bool) -> None:
        self._prefix = journal_key(RECORD, model)
        self._commit = commit
        self._tags: dict[bytes, bytes] = {}  # by id
        self._aliases: dict[bytes, _Aliases] = {}  # by id, for those that have any
        self._by_subject = _Index()  # with its aliases
        self._by_alias = _Index()  # of the id
        self._stored: dict[bytes, bytes] | None = {} if keep_values else None
        self.unattributed = 0
        self.as_typed = 0  # records that are still under the keys of format 1
        self.digest = 0

    def __len__(self) -> int:
        return len(self._tags)

    def __contains__(self, id: bytes) -> bool:
        return id in self._tags

    @property
    def ids(self) -> Collection[bytes]:
        return self._tags.keys()

    @property
    def most_per_subject(self) -> int:
        return self._by_subject.most

    def find(self, id: Hashed) -> list[bytes]:
        """The records with this id. Format 1 may hold one for each of its spellings."""
        if not (id.aliases or self._aliases):
            return [id.target] if id.target in self._tags else []
        found = {spelling for spelling in id.spellings if spelling in self._tags}
        if self._aliases:
            found |= self._by_alias[id.target]  # an old receipt's target is the id as typed
            if id.former and self.is_as_typed(id.former):
                found.add(id.former)
        return sorted(found)

    def knows(self, id: bytes) -> bool:
        """Whether a record has this id, or is known by it."""
        return id in self._tags or self._is_alias(id)

    def knows_any(self, ids: Sequence[bytes]) -> bool:
        as_alias = bool(self._aliases) and any(map(self._is_alias, ids))
        return as_alias or not self._tags.keys().isdisjoint(ids)

    def is_as_typed(self, id: bytes) -> bool:
        return self._aliases.get(id) == _AS_TYPED

    def ids_of(self, subject: Hashed) -> list[bytes]:
        return sorted({id for spelling in subject.spellings for id in self._by_subject[spelling]})

    def held(self, targets: Iterable[str]) -> dict[str, int]:
        """Those of some receipts' targets that have records, with how many."""
        hashed = ((target, Hashed.from_hex(target)) for target in targets)
        return {t: count for t, h in hashed if (count := len(self.find(h) or self.ids_of(h)))}

    def values(self, id: bytes) -> dict[str, Any]:
        """A record's values, if the model follows a feed that may leave some out."""
        stored = self._stored.get(id) if self._stored else None
        return msgspec.json.decode(stored, type=StoredRecord).values if stored else {}

    def has(self, id: bytes, stored: bytes) -> bool:
        """Whether the record is here, byte for byte."""
        return id in self._tags and self._tags[id].startswith(record_digest(stored))

    def has_only(self, id: bytes, tag: bytes) -> bool:
        """Whether the record is here, and no other is known by its id."""
        return self._tags.get(id) == tag and not self._is_alias(id)

    def would_change(self, id: bytes, record: StoredRecord, stored: bytes) -> bool:
        """What `put` would return."""
        return id not in self._tags or not (self.has(id, stored) or self._is_respelled(id, record))

    def put(self, id: bytes, record: StoredRecord, stored: bytes, journal: bool = True) -> bool:
        """Add or replace a record. False means that it was there already, but for its aliases."""
        tag, changed = record_tag(stored, record.subject), True
        if (old := self._tags.get(id)) is not None:
            if old == tag:
                return False
            changed = not self._is_respelled(id, record)
            self.remove(id)
        self._tags[id] = tag
        self.digest ^= fingerprint(id, tag)
        if record.subject is None:
            self.unattributed += 1
        else:
            self._by_subject.add(record.subject, id)
        if self._stored is not None:
            self._stored[id] = stored
        if (aliases := (record.id_aliases, record.subject_aliases)) != _NO_ALIASES:
            self._add_aliases(id, aliases)
        if journal:
            self._commit.entries[self._prefix + id] = stored
        return changed

    def put_new(self, new: PlainAdds) -> None:
        """As `put` of records that have no aliases, and whose ids are unknown."""
        ids, stored = new.ids, new.stored
        self._tags.update(zip(ids, new.tags, strict=True))
        self.digest = reduce(xor, map(fingerprint, ids, new.tags), self.digest)
        self.unattributed += new.subjects.count(None)
        self._by_subject.add_all(new.subjects, ids)
        if self._stored is not None:
            self._stored.update(zip(ids, stored, strict=True))
        self._commit.entries.update(zip([self._prefix + id for id in ids], stored, strict=True))

    def remove(self, id: bytes) -> None:
        tag = self._tags.pop(id)
        self.digest ^= fingerprint(id, tag)
        if subject := tag[_DIGEST_BYTES:]:
            self._by_subject.remove(subject, id)
        else:
            self.unattributed -= 1
        if id in self._aliases:
            self._remove_aliases(id)
        if self._stored is not None:
            del self._stored[id]
        self._commit.entries[self._prefix + id] = None

    def _is_alias(self, id: bytes) -> bool:
        return bool(self._aliases and self._by_alias[id])

    def _is_respelled(self, id: bytes, record: StoredRecord) -> bool:
        aliases = self._aliases.get(id, _NO_ALIASES)
        if aliases == (record.id_aliases, record.subject_aliases):
            return False
        as_before = StoredRecord(record.subject, record.values, *aliases)
        return self.has(id, encode_record(as_before))

    def _add_aliases(self, id: bytes, aliases: _Aliases) -> None:
        of_id, of_subject = aliases
        self._aliases[id] = _AS_TYPED if of_id is None else aliases  # one tuple for all of those
        self.as_typed += of_id is None
        for alias in of_id or ():
            self._by_alias.add(alias, id)
        for alias in of_subject:
            self._by_subject.add(alias, id)

    def _remove_aliases(self, id: bytes) -> None:
        of_id, of_subject = self._aliases.pop(id)
        self.as_typed -= of_id is None
        for alias in of_id or ():
            self._by_alias.remove(alias, id)
        for alias in of_subject:
            self._by_subject.remove(alias, id)
