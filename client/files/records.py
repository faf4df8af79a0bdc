"""Turns a table's rows into the records that a model declares."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from unlearnd.client.files.columns import CellReader, feature_reader
from unlearnd.client.files.conventions import BadCell
from unlearnd.client.files.keys import KeyColumn
from unlearnd.client.files.opening import STDIN
from unlearnd.client.files.table import Line, Table
from unlearnd.schemas.config import ModelConfig
from unlearnd.schemas.features import Feature, Label

# Other endings stay, so that "adult.data" and "adult.test" do not share their ids.
_EXTENSION = re.compile(r"(\.(csv|tsv|tab|txt|data?|jsonl?|ndjson|parquet|xlsx))?(\.gz)?$", re.I)


class FileRow(NamedTuple):
    id: str
    record: dict[str, Any]
    subject: str | None
    line: int


class RecordReader:
    """Reads the declared columns of a table's lines. Raises `FileError` if one is not there."""

    def __init__(self, table: Table, features: Sequence[Feature], label: Label | None = None):
        self._table = table
        self._label = label
        self._listed = [
            (f.name, {*f.categories, None}) for f in features if f.categories is not None
        ]
        if label:
            target = Feature(name=label.column, categories=label.classes, range=label.range)
            features = [*features, target]
        self._fields: list[tuple[str, int, CellReader]] = []
        for feature in features:
            place = table.place(feature.name)
            self._fields.append((feature.name, place, feature_reader(table, place, feature)))

    def read(self, line: Line) -> dict[str, Any] | None:
        """The line's record; None for a bad row, which is added to the table's problems."""
        if line.problem:
            return None
        record, cells = {}, line.cells
        try:
            for name, place, read in self._fields:
                if (value := read(cells[place])) is not None:
                    record[name] = value
            if self._label:
                _check_label(record.get(name := self._label.column), self._label)
        except BadCell as error:
            self._table.problems.add(line.number, f"{name!r} {error}")
            return None
        for name, listed in self._listed:
            if record.get(name) not in listed:
                self._table.unlisted[name] += 1
        return record


def _check_label(value: Any, label: Label) -> None:
    if value is None:
        raise BadCell("is the label and is missing")
    if label.classes and value not in label.classes:
        raise BadCell("is not one of the label's classes")


def needed_columns(config: ModelConfig) -> list[str]:
    return [config.label.column, *config.features, *filter(None, [config.id, config.subject])]


def read_rows(table: Table, config: ModelConfig, prefix: str | None = None) -> Iterator[FileRow]:
    """The good rows, ready to add. With no id column, ids are PREFIX:ROW, from 1."""
    read = row_reader(table, config, prefix)
    return (row for count, line in enumerate(table, 1) if (row := read(count, line)))


def row_reader(
    table: Table, config: ModelConfig, prefix: str | None = None
) -> Callable[[int, Line], FileRow | None]:
    """A function of a row's number and its line, which gives None for a bad row."""
    reader = RecordReader(table, config.columns, config.label)
    keys = {name: KeyColumn(table, name) for name in (config.id, config.subject) if name}
    if not (prefix or config.id):
        prefix = id_prefix(table)

    def read(count: int, line: Line) -> FileRow | None:
        if (record := reader.read(line)) is None:
            return None
        found: dict[str | None, str | None] = {}
        try:
            for name, column in keys.items():
                found[name] = column.id(line) if name == config.id else column.subject(line)
        except BadCell as error:
            table.problems.add(line.number, f"{name!r} {error}")
            return None
        row_id = found.get(config.id) or f"{prefix}:{count}"
        return FileRow(row_id, record, found.get(config.subject), line.number)

    return read


def id_prefix(table: Table) -> str:
    """The file's stem. A pipe is named after its first rows, or the next would replace them."""
    if table.name != STDIN:
        return _EXTENSION.sub("", table.name, count=1)
    digest = hashlib.sha256()
    # These bytes are the `ascii` of a list of the rows. Any others would change the ids.
    for place, line in enumerate(table.preview()):
        digest.update(f"{', ' if place else '['}{line!a}".encode())
    digest.update(b"]")
    return f"{STDIN}-{digest.hexdigest()[:8]}"
