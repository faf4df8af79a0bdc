"""When two ids, or two subjects, are the same: the one canonical form of a key.

Only the service applies it before hashing. Senders pass a key on as it was typed, since journals of
format 1 hold the hash of that spelling.
"""

import re
from decimal import Decimal
from typing import Annotated, Any, Self
from unicodedata import normalize
from uuid import UUID

import msgspec

EXACT_FLOATS = 2**53  # from here on, a float may stand for several whole numbers

WholeFloat = Annotated[float, msgspec.Meta(multiple_of=1, gt=-EXACT_FLOATS, lt=EXACT_FLOATS)]
Key = Annotated[str, msgspec.Meta(min_length=1)] | int | WholeFloat
KEY_RULE = "must be text or a whole number, and a number past 2^53 must have no point or exponent"

_POINT_ZERO = re.compile(r"(-?[0-9]+)\.0+")
_HEX = r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
_UUID = re.compile(rf"(?:urn:uuid:)?{_HEX}|\{{{_HEX}\}}", re.IGNORECASE | re.ASCII)
_ADDRESS = re.compile(r"[^@\s]++@[^@\s.]++\.[^@\s]++")
# ASCII with no space, such as "c42" or "C42", but not "42.0". Addresses and UUIDs lose their
# capitals, so a text with those must have no "@", and be shorter than a UUID.
_PLAIN = r"(?!-?[0-9]+\.0+{end})(?:[!-?A-~]{{1,31}}|[!-@\[-~]+){end}"
_PLAIN_IGNORING_CASE = r"(?!-?[0-9]+\.0+{end})[!-@\[-~]+{end}"


class Restored(str):
    """A key that a reader has put right. Format 1 holds the same cell as `former`."""

    former: str

    def __new__(cls, key: str, former: str = "") -> Self:
        restored = super().__new__(cls, key)
        restored.former = former
        return restored


def canonical(key: Key, ignore_case: bool = False) -> str:
    """The spelling that all of a key's spellings share. It is empty for a blank key."""
    text = _trimmed(as_typed(key))
    if "." in text and (whole := _POINT_ZERO.fullmatch(text)):
        return whole[1]
    if ignore_case:
        return normalize("NFC", normalize("NFD", text).casefold())
    return normalize("NFC", text.lower()) if is_caseless(text) else text


def plain_pattern(ignore_case: bool, lines: bool = False) -> re.Pattern[str]:
    """A text that matches is canonical as typed. One that does not may be too.

    With `lines`, that goes for each line of the text.
    """
    one = (_PLAIN_IGNORING_CASE if ignore_case else _PLAIN).format(end="\n" if lines else r"\Z")
    # Not the possessive `*+`, around which Python 3.11.2 gets a look-ahead wrong.
    return re.compile(rf"\A(?>{one})*\Z" if lines else rf"\A{one}")


def as_typed(key: Key) -> str:
    """The spelling that format 1 hashed."""
    return normalize("NFC", key) if isinstance(key, str) else str(int(key))


def is_blank(key: Key) -> bool:
    return isinstance(key, str) and not _trimmed(key)


def is_caseless(text: str) -> bool:
    """Whether it is an e-mail address or a UUID."""
    return bool((_ADDRESS if "@" in text else _UUID).fullmatch(text))


def sendable(key: Any) -> Any:
    """A Python value as JSON should carry it. What is no key is left for the service to reject."""
    if key is None or type(key) is str or type(key) is int:
        return key
    if isinstance(key, str | UUID):
        return str(key)
    if isinstance(key, Decimal) and key.is_finite():
        return int(key) if key == key.to_integral_value() else f"{key:f}"
    return key.item() if hasattr(key, "item") and getattr(key, "ndim", 1) == 0 else key  # numpy's


def _trimmed(text: str) -> str:
    if "\ufeff" not in text:
        return text.strip()
    spaced = text.replace("\ufeff", " ")  # a byte-order mark goes as white space does
    return text[len(spaced) - len(spaced.lstrip()) : len(spaced.rstrip())]
