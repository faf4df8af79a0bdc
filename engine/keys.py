"""The keyed hashes that an id or a subject may be stored under.

Records and marks are stored under the hash of a key's canonical form. The journal's format 1,
which is what "format 1" means in this package, hashed each key as it was typed. A hash cannot be
converted, so every look-up tries the other spellings too.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Self

import msgspec

from unlearnd.schemas.config import ModelConfig
from unlearnd.schemas.events import Add, BadEvent, SyncRow
from unlearnd.schemas.keys import (
    KEY_RULE,
    Key,
    WholeFloat,
    as_typed,
    canonical,
    is_blank,
    is_caseless,
    plain_pattern,
)
from unlearnd.schemas.signing import HashesMany, KeyedHash

_encode_lines = msgspec.json.Encoder().encode_lines


class Hashed(msgspec.Struct, frozen=True, gc=False):
    target: bytes  # of the canonical form
    aliases: tuple[bytes, ...] = ()  # of other spellings of the same key
    # Of what format 1's file readers or relay sent for the same value, where that is now another
    # key: 42 for a cell shown as 00042. It matches only marks, and records of format 1.
    former: bytes | None = None

    @classmethod
    def from_hex(cls, target: str, aliases: Iterable[str] = ()) -> Self:
        return cls(bytes.fromhex(target), tuple(map(bytes.fromhex, aliases)))

    @property
    def spellings(self) -> tuple[bytes, ...]:
        return self.target, *self.aliases

    @property
    def marked_as(self) -> tuple[bytes, ...]:
        """Where a suppression of it may be."""
        return (*self.spellings, self.former) if self.former else self.spellings


class Hasher:
    """Hashes either ids or subjects."""

    def __init__(self, digest: KeyedHash, ignore_case: bool) -> None:
        self._digest = digest
        self._ignore_case = ignore_case
        self._plain_text = plain_pattern(ignore_case).match
        self._plain_lines = plain_pattern(ignore_case, lines=True).match

    def of(self, key: Key, former: Key | None, upgraded: bool) -> Hashed:
        """The key as typed is always an alias, since an old receipt may name it so.

        A journal that was `upgraded` from format 1 needs the guesses of `with_guesses` too.
        """
        if upgraded:
            return self.with_guesses(key, former)
        if name := self._plain_names([key])[0]:
            return Hashed(self._digest.of(name))
        return self._hashed(key, canonical(key, self._ignore_case))

    def of_plain(self, keys: Sequence[Key | None], hash_many: HashesMany) -> Sequence[bytes | None]:
        """The hash of each key that is plainly canonical as typed, and None for any other."""
        if every := self._names_if_all_plain(keys):
            return hash_many(self._digest, every)
        names = self._plain_names(keys)
        found = iter(hash_many(self._digest, list(filter(None, names))))
        return [name and next(found) for name in names]

    def with_guesses(self, key: Key, former: Key | None = None) -> Hashed:
        """Also tries `former` and the key in capitals, under which format 1 may have stored it."""
        text = canonical(key, self._ignore_case)
        caseless = self._ignore_case or is_caseless(text)
        capitals = [text.upper()] if caseless and text.upper().lower() == text else []
        hashed = self._hashed(key, text, *capitals)
        if former is None:
            return hashed
        return Hashed(hashed.target, hashed.aliases, self._digest(as_typed(former)))

    def _names_if_all_plain(self, keys: Sequence[Any]) -> list[bytes] | None:
        """As `_plain_names` of the usual batch, with no call for each key."""
        if (types := set(map(type, keys))) == {int}:
            return _encode_lines(keys).split()
        if types == {str} and self._plain_lines(lines := "\n".join(keys) + "\n"):
            names = lines.encode().split()
            return names if len(names) == len(keys) else None  # or a key has a line break
        return None

    def _plain_names(self, keys: Iterable[Key | None]) -> list[bytes | None]:
        is_plain = self._plain_text
        return [
            str(key).encode() if type(key) is int or (type(key) is str and is_plain(key)) else None
            for key in keys
        ]

    def _hashed(self, key: Key, text: str, *guesses: str) -> Hashed:
        if (typed := as_typed(key)) == text and not guesses:
            return Hashed(self._digest(text))
        others = dict.fromkeys([typed, canonical(key), *guesses])
        return Hashed(self._digest(text), tuple(self._digest(s) for s in others if s != text))


def subject_of(event: Add | SyncRow, config: ModelConfig) -> Key | None:
    """The add's own subject, or else the one in the column that the config names."""
    if event.subject is not None and not is_blank(event.subject):
        return event.subject
    if config.subject is None:
        return None
    cell = (event.record or {}).get(config.subject)
    if cell is None or is_blank(cell) or (isinstance(cell, float) and math.isnan(cell)):
        return event.id if config.subject == config.id else None
    try:
        subject: Key = cell if type(cell) in (str, int) else msgspec.convert(cell, WholeFloat)
    except msgspec.ValidationError:
        raise BadEvent("bad_value", f"field {config.subject!r}, the subject, {KEY_RULE}") from None
    return subject
