"""Turns a record into a row with ‖x‖ ≤ 1, from that record and the config alone.

With k features and crosses, each block and the intercept (the last column) is scaled by 1/√(k + 1).
"""

import math
from array import array
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import msgspec
import numpy as np
import scipy  # which loads `sparse` on first use, and most commands have none
from numpy.typing import NDArray

from unlearnd.learning.encoding.blocks import Block, block_writer, cross_writer
from unlearnd.learning.encoding.columns import Entry, column_encoder, crossed, packed_rows
from unlearnd.learning.encoding.values import Labels
from unlearnd.schemas.errors import RecordError
from unlearnd.schemas.features import Cross, Feature, Label

Matrix: TypeAlias = "NDArray[np.float64] | scipy.sparse.csr_array"

_HEADROOM = 1 - 1e-9  # so that no rounding, ours or a checker's, puts a norm above 1
_WIDE = 1024  # columns; narrower rows are dense whatever they hold
_FEW = 128  # records; fewer are encoded sooner one by one


class Example(msgspec.Struct, frozen=True, gc=False):
    """One encoded record: the row's entries, packed to take little memory, and its y."""

    columns: bytes  # int32, rising
    values: bytes  # float64
    y: float


class Encoder:
    """Pure, so that any thread may use it.

    `width` counts the intercept. `sparse` says whether matrices come as CSR arrays even when
    `csr` is not asked for; it depends on the config, never on the records.
    """

    def __init__(
        self, features: Sequence[Feature], label: Label, crosses: Sequence[Cross] = ()
    ) -> None:
        self.features = tuple(features)
        self.label = label
        self.crosses = tuple(crosses)
        self.scale = _HEADROOM / math.sqrt(len(features) + len(crosses) + 1)
        named = {feature.name: feature for feature in features}
        groups = [(feature,) for feature in features]
        blocks, start = [], 0
        for group in [*groups, *(tuple(named[name] for name in cross) for cross in crosses)]:
            stop = start + math.prod(feature.width for feature in group)
            blocks.append(Block(group, slice(start, stop), self.scale))
            start = stop
        self.blocks = tuple(blocks)  # the features', and then the crosses'
        self.width = start + 1
        filled = sum(feature.vector or 2 for feature in features) + 4 * len(crosses)
        self.sparse = self.width > max(_WIDE, 4 * filled)
        self._labels = Labels(label)
        own = dict(zip(named, blocks, strict=False))
        self._writers = [
            (feature.name, block_writer(feature, block.slice.start, self.scale))
            for feature, block in zip(features, blocks, strict=False)
        ]
        self._cross_writers = [
            cross_writer(own[first], own[second], block.slice.start)
            for (first, second), block in zip(crosses, blocks[len(features) :], strict=True)
        ]
        self._column_encoders = {
            name: encode for name, block in own.items() if (encode := column_encoder(block))
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.features, self.label, self.crosses)  # the writers are closures

    def encode(self, record: Mapping[str, Any]) -> Example:
        """Check and encode a record with its label, or raise `RecordError`."""
        columns, values = self._entries(record)
        return Example(columns, values, self._labels.read(record.get(self.label.column)))

    def encode_columns(self, columns: Mapping[str, Sequence[Any]]) -> list[Example] | None:
        """As `encode` of each record. None if one is bad, or if this would be no quicker."""
        many = len(columns[self.label.column]) >= _FEW
        if many and len(self._column_encoders) == len(self.features):
            with suppress(RecordError):
                return self._by_column(columns)
        return None

    def stack(self, examples: Sequence[Example], csr: bool = False) -> tuple[Matrix, NDArray[Any]]:
        """The examples' rows, and their y: integer class indices, or floats in [-1, 1]."""
        X = self._matrix([e.columns for e in examples], [e.values for e in examples], csr)
        return X, np.array([e.y for e in examples], np.float64 if self.label.range else np.intp)

    def transform(self, records: Iterable[Mapping[str, Any]], csr: bool = False) -> Matrix:
        """The rows of records that need no label."""
        rows = [self._entries(record) for record in records]
        return self._matrix([row[0] for row in rows], [row[1] for row in rows], csr)

    def decode(self, y: NDArray[Any]) -> NDArray[Any]:
        """Turn y back into classes, or into numbers within the label's range."""
        if self.label.range is None:
            classes = self.label.classes or ()
            mixed = len(set(map(type, classes))) > 1
            return np.asarray(np.array(classes, object if mixed else None)[y])
        low, high = self.label.range
        return np.asarray(low + (np.clip(y, -1, 1) + 1) / 2 * (high - low))

    def count_unlisted(self, X: Matrix) -> dict[str, int]:
        """How many rows fall in each category feature's slot for any other value."""
        slots = {b.name: b.slice.stop - 1 for b in self.blocks if b.kind == "categories"}
        counts = (X[:, list(slots.values())] != 0).sum(axis=0)
        return {name: int(count) for name, count in zip(slots, counts, strict=True) if count}

    def _entries(self, record: Mapping[str, Any]) -> tuple[bytes, bytes]:
        try:
            get = record.get
        except AttributeError:
            raise RecordError("record", "must be an object") from None
        columns: list[int] = []
        values: list[float] = []
        for name, write in self._writers:
            if (value := get(name)) is not None:
                write(value, columns, values)
        for cross in self._cross_writers:
            cross(columns, values)
        columns.append(self.width - 1)
        values.append(self.scale)
        return array("i", columns).tobytes(), array("d", values).tobytes()

    def _by_column(self, columns: Mapping[str, Sequence[Any]]) -> list[Example]:
        labels = list(map(self._labels.read, columns[self.label.column]))
        own = {name: encode(columns[name]) for name, encode in self._column_encoders.items()}
        crosses = [
            crossed(block, own[first], own[second])
            for (first, second), block in zip(self.crosses, self.blocks[len(own) :], strict=True)
        ]
        entries = [
            entry._replace(places=block.slice.start + entry.places)
            for block, listed in zip(self.blocks, [*own.values(), *crosses], strict=True)
            for entry in listed
        ]
        entries.append(Entry(self.width - 1, self.scale, True))
        return list(map(Example, *packed_rows(entries, len(labels)), labels))

    def _matrix(self, packed_columns: list[bytes], packed_values: list[bytes], csr: bool) -> Matrix:
        columns = np.frombuffer(bytearray().join(packed_columns), np.int32)
        values = np.frombuffer(bytearray().join(packed_values), np.float64)
        counts = np.array([len(row) // columns.itemsize for row in packed_columns], np.intp)
        shape = len(counts), self.width
        if csr or self.sparse:
            return scipy.sparse.csr_array((values, columns, np.append(0, counts.cumsum())), shape)
        X = np.zeros(shape)
        X[np.arange(len(counts)).repeat(counts), columns] = values
        return X
