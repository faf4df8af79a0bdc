"""An id or a subject that a database or a file holds as bytes."""

from contextlib import suppress
from uuid import RFC_4122, UUID

REORDERED = "holds a UUID whose bytes seem to be reordered"

_VERSIONS = {1, 3, 4, 5, 6, 7, 8}  # those in use


class UnknownBytes(ValueError):
    """The message goes on from the column's name, and the caller adds the fix."""


class ReorderedUuid(UnknownBytes):
    pass


def binary_key(data: bytes) -> str:
    """The text that the bytes spell, or else the UUID that they are."""
    uuid = UUID(bytes=data) if len(data) == 16 else None
    if uuid and uuid.version in _VERSIONS:
        return str(uuid)
    with suppress(UnicodeDecodeError):
        text = data.rstrip(b"\0").decode()  # BINARY(n) pads with zeros
        if text and text.isprintable() and text == text.strip():
            return text
    if not uuid:
        raise UnknownBytes("holds bytes that are neither text nor a UUID")
    # MySQL's swap flag moves the version to the first byte, and Microsoft's order to the eighth.
    if uuid.variant == RFC_4122 and (data[0] == 0x11 or data[7] >> 4 == 4):
        raise ReorderedUuid(REORDERED)
    return str(uuid)


def is_reordered(cell: object) -> bool:
    try:
        if isinstance(cell, bytes):
            binary_key(cell)
    except UnknownBytes as error:
        return isinstance(error, ReorderedUuid)
    return False
