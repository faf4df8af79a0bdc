"""The encoded records in memory, by id.

Every buffer is zeroed where a row leaves it, whether the row is deleted or only moved.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from unlearnd.learning.convex import kernels
from unlearnd.learning.convex.arrays import Array, Columns, Matrix
from unlearnd.learning.convex.buffers import (
    Slots,
    appended,
    enlarged,
    filled,
    gathered,
    moves,
    resized,
)
from unlearnd.learning.convex.in_turns import in_order, in_turns
from unlearnd.learning.convex.products import csr_parts

RecordId: TypeAlias = bytes | str | int

_SPARSITY = 3  # rows are packed if none fills over a third of its columns


class Batch(NamedTuple):
    """Some records, each with a different id."""

    ids: Sequence[RecordId]
    X: Matrix
    y: Array


class Removed(Batch):
    """Records that have just left `Rows`."""

    slots: Slots  # where they stood


class Rows(ABC):
    """Row i of `X` and `y` is the record `ids[i]`, until the next change moves it."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.ids: list[RecordId] = []
        self.slots: dict[RecordId, int] = {}  # the inverse of `ids`
        self._keys_in_order = False  # those of `slots`. A deletion keeps their order.
        self._labels = np.zeros(0)
        self.nothing = Batch((), np.zeros((0, width)), np.zeros(0))

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, id: RecordId) -> bool:
        return id in self.slots

    @property
    @abstractmethod
    def X(self) -> Matrix: ...

    @property
    def y(self) -> Array:
        return self._labels[: len(self.ids)]

    def held(self, ids: Iterable[RecordId]) -> list[RecordId]:
        """Those of the ids that are here, each once."""
        return list(dict.fromkeys(filter(self.slots.__contains__, ids)))

    def take(self, ids: Sequence[RecordId]) -> Batch:
        """A copy of these records."""
        slots = self.find(ids)
        return Batch(ids, self._read(slots), self._labels[slots])

    def as_stored(self, added: Batch) -> Batch:
        """Records that were just added, in the form that `take` gives."""
        return added

    def make_room(self, count: int) -> None:
        """For so many more rows, since a buffer that grows is held twice for a moment."""
        self._labels = enlarged(self._labels, len(self), len(self) + count)

    def add(self, batch: Batch) -> None:
        """Append records whose ids are new."""
        start, end = len(self), len(self) + len(batch.ids)
        self._keys_in_order = False
        self._append(batch.X)
        self._labels = appended(self._labels, start, batch.y)
        self.slots.update(zip(batch.ids, range(start, end), strict=True))
        self.ids.extend(batch.ids)

    def remove(self, ids: Sequence[RecordId]) -> Removed:
        """Take out records whose ids are known. The last rows fill the gaps."""
        slots = self.find(ids)
        removed = Removed(ids, self._read(slots), self._labels[slots])
        removed.slots = slots
        end = len(self) - len(ids)
        gaps, fillers = moves(slots, len(self))
        self._drop(slots, gaps, fillers)
        self._labels = filled(self._labels, len(self), end, gaps, fillers)
        for id in ids:
            del self.slots[id]
        for gap, filler in zip(gaps.tolist(), fillers.tolist(), strict=True):
            self.ids[gap] = self.ids[filler]
            self.slots[self.ids[gap]] = gap
        del self.ids[end:]
        return removed

    def sort(self) -> None:
        """Order the rows by id, so that sums over them round alike whatever their history."""
        arrived, comparable = list(self.slots), True
        try:
            ids = arrived if self._keys_in_order else in_order(arrived)
        except TypeError:  # ids of several types, whose order may change once one type has left
            ids, comparable = sorted(arrived, key=repr), False
        if ids == self.ids:
            return
        slots = self.slots.values()
        order = np.fromiter(slots, np.intp, len(ids)) if ids is arrived else self.find(ids)
        self._reorder(order)
        self._labels = gathered(self._labels, order)
        if ids is not arrived:  # keys that are in order stay, which is several times quicker
            self.slots = {}
        self.slots.update(zip(in_turns(ids), range(len(ids)), strict=True))
        self.ids, self._keys_in_order = ids, comparable

    def find(self, ids: Sequence[RecordId]) -> Slots:
        return np.fromiter(map(self.slots.__getitem__, in_turns(ids)), np.intp, len(ids))

    @abstractmethod
    def _read(self, slots: Slots) -> Matrix: ...

    @abstractmethod
    def _append(self, X: Matrix) -> None: ...

    @abstractmethod
    def _drop(self, slots: Slots, gaps: Slots, fillers: Slots) -> None: ...

    @abstractmethod
    def _reorder(self, order: Slots) -> None: ...


class DenseRows(Rows):
    def __init__(self, width: int) -> None:
        super().__init__(width)
        self._values = np.zeros((0, width))
        self._columns: Any = None  # a dense row has a value for every column

    @property
    def X(self) -> Matrix:
        return self._read(slice(len(self.ids)))

    def pop(self, id: RecordId) -> tuple[Array, Columns | None, float]:
        """`remove` for one record, in a tenth of the time: its values, their columns, its label."""
        slot, values, columns, labels = self.vacate(id)
        row = values[slot].copy(), None if columns is None else columns[slot].copy(), labels[slot]
        kernels.move_row(values, columns, labels, len(self), slot)
        return row

    def vacate(self, id: RecordId) -> tuple[int, Array, Columns | None, Array]:
        """Give a record's slot to the last id. Returns it, with all values, columns and labels.

        The caller reads the row, and must then move the last one over it with `kernels.move_row`.
        """
        ids = self.ids
        if (count := len(ids)) % 64 == 0:
            self._labels = resized(self._labels, count, count)
            self._rebuffer(resized, count, count)
        slot, filler = self.slots.pop(id), ids.pop()
        if slot != count - 1:
            ids[slot], self.slots[filler] = filler, slot
        return slot, self._values, self._columns, self._labels

    def make_room(self, count: int) -> None:
        super().make_room(count)
        self._rebuffer(enlarged, len(self), len(self) + count)

    def as_stored(self, added: Batch) -> Batch:
        return added._replace(X=self._read(slice(len(self) - len(added.ids), len(self))))

    def _read(self, slots: Slots | slice) -> Matrix:
        return self._values[slots]

    def _append(self, X: Matrix) -> None:
        self._values = appended(self._values, len(self), X.toarray() if sparse.issparse(X) else X)

    def _drop(self, slots: Slots, gaps: Slots, fillers: Slots) -> None:
        self._rebuffer(filled, len(self), len(self) - len(slots), gaps, fillers)

    def _reorder(self, order: Slots) -> None:
        self._rebuffer(gathered, order)

    def _rebuffer(self, change: Callable[..., NDArray[Any]], *arguments: object) -> None:
        self._values = change(self._values, *arguments)
        if self._columns is not None:
            self._columns = change(self._columns, *arguments)


class PackedRows(DenseRows):
    """Rows that are mostly zeros, such as one-hot ones. As CSR rows, they let a pass skip those.

    Each row has as many places as the fullest needs, and no fewer than `length`. Its spare places
    are zeros in column 0. While some row is too full for this to pay, all of them are dense.
    """

    def __init__(self, width: int, length: int) -> None:
        super().__init__(width)
        self._least_length = length
        self._lay_out(length)

    def sort(self) -> None:
        """A deleted row must leave no trace in the layout either."""
        if self._values.shape[1] > self._least_length:
            longest = kernels.longest_row(self._values[: len(self)], self.width // _SPARSITY)
            self._lay_out(max(longest, self._least_length))
        super().sort()

    def _read(self, slots: Slots | slice) -> Matrix:
        values = self._values[slots]
        if self._columns is None:
            return values
        starts = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
        parts = values.ravel(), self._columns[slots].ravel().view(np.int32), starts
        return sparse.csr_array(parts, (len(values), self.width))

    def _append(self, X: Matrix) -> None:
        if not sparse.issparse(X):
            longest = kernels.longest_row(X := np.ascontiguousarray(X), self.width // _SPARSITY)
        else:
            if not X.has_canonical_format:
                X = X.tocoo().tocsr()
            longest = int(np.diff(X.indptr).max(initial=0))
        if longest > self._values.shape[1]:
            self._lay_out(longest)
        self._write(X, len(self))

    def _write(self, X: Matrix, start: int) -> None:
        end = start + X.shape[0]
        self._rebuffer(enlarged, start, end)
        if self._columns is None:
            self._values[start:end] = X.toarray() if sparse.issparse(X) else X
        elif sparse.issparse(X):
            kernels.pack_csr(*csr_parts(X), self._values[start:end], self._columns[start:end])
        else:
            kernels.pack(X, self._values[start:end], self._columns[start:end])

    def _lay_out(self, length: int) -> None:
        packs = packing_pays(length, self.width)
        if (length := length if packs else self.width) == self._values.shape[1]:
            return
        X, old = self.X, (self._values, self._columns)
        self._values = np.zeros((0, length))
        self._columns = np.zeros((0, length), np.uint32) if packs else None
        self._write(X, 0)
        for buffer in old:
            if buffer is not None:
                buffer[:] = 0


class SparseRows(Rows):
    """Rows lie in a CSR log in order of arrival, which is compacted when `X` is needed."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self._values = np.zeros(0)
        self._columns = np.zeros(0, np.int32)
        self._spans = np.zeros((0, 2), np.intp)  # where each row starts and stops in the log
        self._used = 0
        self._dead = 0
        self._compact = True

    @property
    def X(self) -> Matrix:
        if not self._compact:
            self._reorder(np.arange(len(self)))
        starts = np.append(self._spans[: len(self), 0], self._used)
        return self._csr(self._values[: self._used], self._columns[: self._used], starts)

    def _read(self, slots: Slots) -> Matrix:
        entries, starts = self._entries(slots)
        return self._csr(self._values[entries], self._columns[entries], starts)

    def _append(self, X: Matrix) -> None:
        X = sparse.csr_array(X)
        if 4 * self._dead > self._used:
            self._reorder(np.arange(len(self)))
        first, last = len(self), len(self) + X.shape[0]
        start, end = self._used, self._used + X.nnz
        self._values = resized(self._values, start, end)
        self._columns = resized(self._columns, start, end)
        self._spans = resized(self._spans, first, last)
        self._values[start:end] = X.data
        self._columns[start:end] = X.indices
        self._spans[first:last] = start + np.column_stack([X.indptr[:-1], X.indptr[1:]])
        self._used = end

    def _drop(self, slots: Slots, gaps: Slots, fillers: Slots) -> None:
        entries, _ = self._entries(slots)
        self._values[entries] = self._columns[entries] = 0
        self._spans = filled(self._spans, len(self), len(self) - len(slots), gaps, fillers)
        self._dead += len(entries)
        self._compact = False

    def _reorder(self, order: Slots) -> None:
        entries, starts = self._entries(order)
        self._values = gathered(self._values, entries)
        self._columns = gathered(self._columns, entries)
        self._spans[: len(order)] = np.column_stack([starts[:-1], starts[1:]])
        self._used, self._dead, self._compact = len(entries), 0, True

    def _entries(self, slots: Slots) -> tuple[Slots, Slots]:
        """Where these rows' entries lie in the log, and where each row starts among them."""
        begins, ends = self._spans[slots].T
        starts = np.append(0, np.cumsum(ends - begins))
        return np.arange(starts[-1]) + np.repeat(begins - starts[:-1], ends - begins), starts

    def _csr(self, values: Array, columns: NDArray[np.int32], starts: Slots) -> Matrix:
        parts = (values, columns, starts.astype(np.int32))  # one index type, or scipy copies
        return sparse.csr_array(parts, shape=(len(starts) - 1, self.width))


def packing_pays(length: int, width: int) -> bool:
    return _SPARSITY * length <= width
