"""Which records a model holds, and whose they are. Their values live in the journal."""

import hashlib
from typing import Any

import msgspec

from unlearnd.engine.journal import Commit
from unlearnd.schemas.journal import RECORD, StoredRecord, journal_key

_DIGEST_BYTES = 15  # with a subject's hash it fills a 64-byte object exactly


def record_digest(stored: bytes) -> bytes:
    return hashlib.blake2b(stored, digest_size=_DIGEST_BYTES).digest()


def fingerprint(id: bytes, tag: bytes) -> int:
    """A record's share of its dataset's digest, which is the XOR of them all."""
    return int.from_bytes(id + tag[:_DIGEST_BYTES])


class Dataset:
    def __init__(self, model: str, commit: Commit, keep_values: bool) -> None:
        self._prefix = journal_key(RECORD, model)
        self._commit = commit
        self._tags: dict[bytes, bytes] = {}  # id -> the record's digest, then its subject
        self._owned: dict[bytes, bytes | set[bytes]] = {}  # most subjects have one id
        self._stored: dict[bytes, bytes] | None = {} if keep_values else None
        self.unattributed = 0
        self.digest = 0

    def __len__(self) -> int:
        return len(self._tags)

    def __contains__(self, id: bytes) -> bool:
        return id in self._tags

    def ids(self) -> list[bytes]:
        return list(self._tags)

    def ids_of(self, subject: bytes) -> list[bytes]:
        owned = self._owned.get(subject, set())
        return [owned] if isinstance(owned, bytes) else sorted(owned)

    def values(self, id: bytes) -> dict[str, Any]:
        """A record's values, if the model follows a feed that may leave some out."""
        stored = self._stored.get(id) if self._stored else None
        return msgspec.json.decode(stored, type=StoredRecord).values if stored else {}

    def put(self, id: bytes, subject: bytes | None, stored: bytes, journal: bool = True) -> bool:
        """Add or replace a record. False means that it was there already, just so."""
        tag = record_digest(stored) + (subject or b"")
        if (old := self._tags.get(id)) is not None:
            if old == tag:
                return False
            self.remove(id)
        self._tags[id] = tag
        self.digest ^= fingerprint(id, tag)
        if subject is None:
            self.unattributed += 1
        elif (owned := self._owned.get(subject)) is None:
            self._owned[subject] = id
        elif isinstance(owned, bytes):
            self._owned[subject] = {owned, id}
        else:
            owned.add(id)
        if self._stored is not None:
            self._stored[id] = stored
        if journal:
            self._commit.entries[self._prefix + id] = stored
        return True

    def remove(self, id: bytes) -> None:
        tag = self._tags.pop(id)
        self.digest ^= fingerprint(id, tag)
        subject = tag[_DIGEST_BYTES:]
        if not subject:
            self.unattributed -= 1
        elif isinstance(owned := self._owned[subject], set) and len(owned) > 1:
            owned.remove(id)
        else:
            del self._owned[subject]
        if self._stored is not None:
            del self._stored[id]
        self._commit.entries[self._prefix + id] = None
