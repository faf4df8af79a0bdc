"""An encoded record is one `bytes`, which takes little memory and is quick to make and to join.

It holds the row's entries, in rising order of column, and then one more whose value is y.
"""

from collections.abc import Sequence
from io import BytesIO
from typing import NamedTuple, NewType

import numpy as np
from numpy.typing import NDArray

Example = NewType("Example", bytes)
_ENTRY = np.dtype([("column", np.int32), ("value", np.float64)])


class Entry(NamedTuple):
    """One entry in each of many rows."""

    places: NDArray[np.intp] | int
    values: NDArray[np.float64] | float
    present: NDArray[np.bool_] | bool


class Unpacked(NamedTuple):
    """Rows as the three arrays of a CSR matrix, and their y."""

    values: NDArray[np.float64]
    columns: NDArray[np.int32]
    starts: NDArray[np.intp]
    y: NDArray[np.float64]


def pack(columns: list[int], values: list[float], y: float) -> Example:
    entries = np.empty(len(columns) + 1, _ENTRY)
    entries["column"], entries["value"] = [*columns, 0], [*values, y]
    return Example(entries.tobytes())


def pack_all(entries: Sequence[Entry], y: NDArray[np.float64]) -> list[Example]:
    """As `pack` of each row."""
    shape = len(y), len(entries) + 1
    table, present = np.empty(shape, _ENTRY), np.empty(shape, np.bool_)
    for slot, entry in enumerate([*entries, Entry(0, y, True)]):
        table["column"][:, slot], table["value"][:, slot], present[:, slot] = entry
    kept = table if present.all() else table.ravel().compress(present.ravel())
    sizes = present.sum(axis=1) * _ENTRY.itemsize
    return list(map(BytesIO(kept.tobytes()).read, sizes.tolist()))  # type: ignore[arg-type]


def unpack(examples: Sequence[Example]) -> Unpacked:
    entries = np.frombuffer(b"".join(examples), _ENTRY)
    lengths = np.fromiter(map(len, examples), np.intp, len(examples)) // _ENTRY.itemsize
    in_row = np.ones(len(entries), np.bool_)
    in_row[labels := lengths.cumsum() - 1] = False
    values, starts = entries["value"], np.append(0, (lengths - 1).cumsum())
    return Unpacked(values[in_row], entries["column"][in_row], starts, values[labels])
