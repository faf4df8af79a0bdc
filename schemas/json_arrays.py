"""Splits a JSON array into its encoded items, without building the values inside them."""

import msgspec
import numpy as np

UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)

_FEW_ITEMS = 1_000_000  # listing this many takes about 60 MB, which is quicker than counting them
_BLOCK = 1 << 16
_ARRAYS = msgspec.json.Decoder(list[msgspec.Raw])
_MARKS = bytes(byte in b'[]{},"' for byte in range(256))
_DEPTH_CHANGE = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_STAND_INS = {
    b"NaN": b"[ ]",
    b"-Infinity": b"[       ]",
    b"Infinity": b"[      ]",
    rb"\ud": rb"\u0",
    rb"\uD": rb"\u0",
}


class _Object(msgspec.Struct):
    """Any object, of which nothing is kept."""


def array_items(array: bytes, most: int | None) -> list[bytes] | None:
    """The first items of an array, or None if it is broken before their end."""
    if most is not None and not _surely_few(array):
        array = _shortened(array, most)
    try:
        return [bytes(item) for item in _ARRAYS.decode(array)[:most]]
    except UNREADABLE:
        if (strict := masked(array)) == array:
            return None
    try:
        found = _ARRAYS.decode(strict)[:most]
    except UNREADABLE:
        return None
    items, end = [], 1
    for item in map(bytes, found):
        start = strict.index(item[:1], end)  # only spaces and a comma lie between items
        end = start + len(item)
        items.append(array[start:end])
    return items


def masked(data: bytes) -> bytes:
    """Strict JSON of the same length in place of NaN, infinity and halves of surrogate pairs."""
    for spelling, stand_in in _STAND_INS.items():
        if spelling[1:2] in data:  # a search for one byte is many times quicker
            data = data.replace(spelling, stand_in)
    return data


def _surely_few(array: bytes) -> bool:
    if len(array) <= _FEW_ITEMS or array.count(b",") <= _FEW_ITEMS:
        return True
    if array.count(b"{") > _FEW_ITEMS:
        return False
    try:
        msgspec.json.decode(array, type=list[_Object])  # events with long vectors
    except UNREADABLE:
        return False
    return True


def _shortened(array: bytes, most: int) -> bytes:
    """The array closed after `most` items, which the commas outside strings and brackets count."""
    plain = array.replace(rb"\\", b"__").replace(rb"\"", b"__") if b"\\" in array else array
    quoted, depth = False, 0
    for start in range(0, len(plain), _BLOCK):
        block = plain[start : start + _BLOCK]
        places = np.flatnonzero(np.frombuffer(block.translate(_MARKS), np.bool_))
        if not len(places):
            continue
        marks = np.frombuffer(block, np.uint8).take(places)
        inside = np.logical_xor.accumulate(marks == ord('"')) ^ quoted
        depths = (_DEPTH_CHANGE.take(marks) * ~inside).cumsum() + depth
        commas = places[(marks == ord(",")) & ~inside & (depths == 1)]
        if len(commas) >= most:
            return array[: start + commas[most - 1]] + b"]"
        most, quoted, depth = most - len(commas), inside[-1], depths[-1]
    return array
