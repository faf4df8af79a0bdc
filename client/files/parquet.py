"""Parquet, read in batches that are sized by what the rows will take once they are unpacked."""

from collections.abc import Iterator
from typing import IO, Any

from unlearnd.client.files.limits import CELL_WEIGHT, LONG_ROW, check_width, is_inflated
from unlearnd.client.files.marks import Doubt, Mark, marked
from unlearnd.client.files.options import FileError
from unlearnd.client.files.table import Grid, Line

_BATCH_ROWS = 1024
_BATCH_BYTES = 16 << 20
_MAX_ROW_BYTES = 64 << 20
_USUAL_VALUE_BYTES = 256  # these may pack to nothing, as a constant column's do
_EXACT_BELOW = {"halffloat": 2**11, "float": 2**24}  # by Arrow's name for the type
_NARROW = Doubt(
    "is a float of 32 bits or fewer, too large to keep all its digits; export it as text"
)


def read_parquet(file: IO[bytes]) -> Grid:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise FileError("Parquet needs `pip install 'unlearnd[parquet]'`") from None

    def lines() -> Iterator[Any]:
        try:
            reader = parquet.ParquetFile(file, pre_buffer=False)  # or it holds the whole file
            check_width(reader.metadata.num_columns)
            yield reader.schema_arrow.names
            leaves = _dictionary_columns(reader.metadata)
            dictionaries = parquet.ParquetFile(
                file, metadata=reader.metadata, pre_buffer=False, read_dictionary=leaves
            )
            rows = (
                row
                for batch in _batches(reader, dictionaries)
                for row in zip(*(column.to_pylist() for column in batch.columns), strict=True)
            )
            narrow = _narrow_floats(reader.schema_arrow)
            for number, row in enumerate(rows, 1):
                marks: dict[int, Mark] = {
                    place: _NARROW for place, exact in narrow if abs(row[place] or 0) >= exact
                }
                yield Line(number, marked(list(row), marks))
        except (ArrowException, ValueError, OverflowError):
            raise FileError("it is a damaged Parquet file; export it again") from None

    rows = lines()
    return Grid(next(rows), rows)


def _narrow_floats(schema: Any) -> list[tuple[int, int]]:
    """The places of such columns, each with the size from which it skips whole numbers."""
    kinds = enumerate(map(str, schema.types))
    return [(place, _EXACT_BELOW[kind]) for place, kind in kinds if kind in _EXACT_BELOW]


def _dictionary_columns(metadata: Any) -> list[str]:
    """All but those with a delta encoding, which pyarrow cannot read as a dictionary."""
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    return [
        metadata.schema.column(place).path
        for place in range(metadata.num_columns)
        if not any("DELTA" in name for group in groups for name in group.column(place).encodings)
    ]


def _batches(reader: Any, dictionaries: Any) -> Iterator[Any]:
    groups = [reader.metadata.row_group(index) for index in range(reader.num_row_groups)]
    packed = long_rows = 0
    for index, group in enumerate(groups):
        if not group.num_rows:
            continue
        chunks = [group.column(place) for place in range(group.num_columns)]
        packed += sum(chunk.total_compressed_size for chunk in chunks)
        row_bytes = _check_row(sum(map(_unpacked_bytes, chunks)) // group.num_rows)
        if any(chunk.physical_type == "BYTE_ARRAY" for chunk in chunks):
            first = next(dictionaries.iter_batches(1, [index], use_threads=False))
            row_bytes = _check_row(row_bytes + sum(map(_longest_repeated, first.columns)))
        size = min(_BATCH_ROWS, _BATCH_BYTES // (row_bytes + 1) + 1)
        for batch in reader.iter_batches(size, [index]):
            if row_bytes > LONG_ROW and batch.nbytes > LONG_ROW * batch.num_rows:
                long_rows += batch.nbytes
                _check_packing(long_rows, packed)
            yield batch


def _unpacked_bytes(chunk: Any) -> int:
    stored: int = chunk.total_uncompressed_size
    values: int = chunk.num_values
    _check_packing(stored - _USUAL_VALUE_BYTES * values, chunk.total_compressed_size)
    return stored + CELL_WEIGHT * values


def _longest_repeated(column: Any) -> int:
    """A dictionary or a delta encoding stores a text once, though every row may hold it."""
    from pyarrow import compute, types

    if types.is_struct(column.type):
        return sum(map(_longest_repeated, column.flatten()))
    if types.is_dictionary(column.type):
        return compute.max(compute.binary_length(column.dictionary)).as_py() or 0
    values = getattr(column, "values", None)  # of a list or a map
    return column.nbytes if values is None else _longest_repeated(values)


def _check_row(size: int) -> int:
    if size > _MAX_ROW_BYTES:
        raise FileError("it has rows of over 64 MB; export it without its longest columns")
    return size


def _check_packing(unpacked: int, packed: int) -> None:
    if is_inflated(unpacked, packed):
        raise FileError(
            "its very long values unpack to over 200 times their size; export it without them"
        )
