"""The formats whose cells have types: JSON lines, Parquet and xlsx."""

import json
import warnings
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any

from unlearnd.client.files.cells import fold
from unlearnd.client.files.layout import TOP, count_named, find_table
from unlearnd.client.files.options import FileError, ReadOptions
from unlearnd.client.files.table import HEAD, Grid, Line


def read_json_lines(text: Iterator[str], expect: Sequence[str]) -> Grid:
    objects = ((number, json_object(line)) for number, line in enumerate(text, 1) if line.strip())
    head = list(islice(objects, HEAD))
    keys = [key for _, found in head for key in found or ()]
    if head and not keys:
        raise FileError("it is not JSON lines, with an object on each line; try `jq -c '.[]'`")
    names: dict[str, str] = {}
    # In a long file, a key may first appear further down.
    for key in dict.fromkeys([*keys, *(expect if len(head) == HEAD else ())]):
        names.setdefault(fold(key), key)

    def lines() -> Iterator[Line]:
        for number, found in chain(head, objects):
            if found is None:
                yield Line(number, [], "is not a JSON object")
            elif len(cells := {fold(key): cell for key, cell in found.items()}) < len(found):
                yield Line(number, [], "has keys that differ only in case or spacing")
            else:
                yield Line(number, [cells.get(key) for key in names])

    return Grid(list(names.values()), lines())


def json_object(line: str) -> dict[str, Any] | None:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def read_parquet(file: IO[bytes]) -> Grid:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise FileError("Parquet needs `pip install 'unlearnd[parquet]'`") from None

    def lines() -> Iterator[Any]:
        try:
            reader = parquet.ParquetFile(file, pre_buffer=False)  # or it holds the whole file
            yield reader.schema_arrow.names
            batches = reader.iter_batches(batch_size=1024)
            columns = ([column.to_pylist() for column in batch.columns] for batch in batches)
            rows = chain.from_iterable(zip(*batch, strict=True) for batch in columns)
            yield from (Line(number, list(row)) for number, row in enumerate(rows, 1))
        except (ArrowException, ValueError, OverflowError):
            raise FileError("it is a damaged Parquet file; export it again") from None

    rows = lines()
    return Grid(next(rows), rows)


def read_workbook(file: IO[bytes], options: ReadOptions, expect: Sequence[str]) -> Grid:
    from openpyxl import load_workbook

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which we do not read
            workbook = load_workbook(file, read_only=True, data_only=True)
    except Exception:  # openpyxl passes on whatever its zip and XML readers raise
        raise _not_a_workbook() from None
    sheets = {sheet.title: sheet for sheet in workbook.worksheets}
    title = options.sheet or _choose_sheet(sheets, () if options.columns else expect)
    if title not in sheets:
        raise FileError(f"it has no sheet {title!r}, only {', '.join(map(repr, sheets))}")
    grid = find_table(_sheet_lines(sheets[title]), options.columns, expect, ragged=True)
    grid.local = True  # numbers that are stored as text were typed by hand
    if len(sheets) > 1:
        grid.notes.insert(0, f"Read the sheet {title!r}.")
    return grid


def _choose_sheet(sheets: dict[str, Any], expect: Sequence[str]) -> str:
    """The one visible sheet that has the most of the expected columns."""
    ranks = {
        title: max(
            (count_named(line.cells, expect) for line in _top(sheet) if any(line.cells)), default=-1
        )
        for title, sheet in sheets.items()
        if sheet.sheet_state == "visible"
    }
    best = [title for title, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) != 1:
        raise FileError(f"choose a sheet with --sheet: {', '.join(map(repr, best or sheets))}")
    return best[0]


def _top(sheet: Any) -> Iterator[Line]:
    return islice(_sheet_lines(sheet), TOP)


def _sheet_lines(sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut rows off
    try:
        for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
            yield Line(number, list(row))
    except Exception:
        raise _not_a_workbook() from None


def _not_a_workbook() -> FileError:
    return FileError("it is not a readable xlsx workbook; if it is a zip archive, unpack it")
