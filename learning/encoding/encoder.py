"""Turns a record into a row with ‖x‖ ≤ 1, from that record and the config alone.

With k features and crosses, each block and the intercept (the last column) is scaled by 1/√(k + 1).
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import scipy  # which loads `sparse` on first use, and most commands have none
from numpy.typing import NDArray

from unlearnd.learning.encoding.blocks import Block, block_writer, cross_writer
from unlearnd.learning.encoding.columns import column_encoder, crossed, read_labels
from unlearnd.learning.encoding.examples import Entry, Example, Unpacked, pack, pack_all, unpack
from unlearnd.learning.encoding.values import Labels, class_array
from unlearnd.schemas.errors import RecordError
from unlearnd.schemas.features import Cross, Feature, Label

Matrix: TypeAlias = "NDArray[np.float64] | scipy.sparse.csr_array"

_HEADROOM = 1 - 1e-9  # so that no rounding, ours or a checker's, puts a norm above 1
_WIDE = 1024  # columns; narrower rows are dense whatever they hold
_FEW = 128  # records; fewer are encoded sooner one by one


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
        return pack(*self._entries(record), self._labels.read(record.get(self.label.column)))

    def encode_columns(self, columns: Mapping[str, Sequence[Any]]) -> list[Example] | None:
        """As `encode` of each record. None if one is bad, or if this would be no quicker."""
        many = len(columns[self.label.column]) >= _FEW
        if many and len(self._column_encoders) == len(self.features):
            with suppress(RecordError):
                return self._by_column(columns)
        return None

    def stack(self, examples: Sequence[Example], csr: bool = False) -> tuple[Matrix, NDArray[Any]]:
        """The examples' rows, and their y: integer class indices, or floats in [-1, 1]."""
        rows = unpack(examples)
        return self._matrix(rows, csr), rows.y if self.label.range else rows.y.astype(np.intp)

    def transform(self, records: Iterable[Mapping[str, Any]], csr: bool = False) -> Matrix:
        """The rows of records that need no label."""
        return self._matrix(unpack([pack(*self._entries(record), 0) for record in records]), csr)

    def decode(self, y: NDArray[Any]) -> NDArray[Any]:
        """Turn y back into classes, or into numbers within the label's range."""
        if self.label.range is None:
            return np.asarray(class_array(self.label)[y])
        low, high = self.label.range
        return np.asarray(low + (np.clip(y, -1, 1) + 1) / 2 * (high - low))

    def count_unlisted(self, X: Matrix) -> dict[str, int]:
        """How many rows fall in each category feature's slot for any other value."""
        slots = {b.name: b.slice.stop - 1 for b in self.blocks if b.kind == "categories"}
        counts = (X[:, list(slots.values())] != 0).sum(axis=0)
        return {name: int(count) for name, count in zip(slots, counts, strict=True) if count}

    def _entries(self, record: Mapping[str, Any]) -> tuple[list[int], list[float]]:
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
        return columns, values

    def _by_column(self, columns: Mapping[str, Sequence[Any]]) -> list[Example]:
        y = read_labels(self._labels, columns[self.label.column])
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
        return pack_all(entries, y)

    def _matrix(self, rows: Unpacked, csr: bool) -> Matrix:
        shape = len(rows.y), self.width
        if csr or self.sparse:
            return scipy.sparse.csr_array((rows.values, rows.columns, rows.starts), shape)
        X = np.zeros(shape)
        X[np.arange(len(X)).repeat(np.diff(rows.starts)), rows.columns] = rows.values
        return X
