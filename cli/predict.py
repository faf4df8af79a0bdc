"""`unlearnd predict`: prints a file's rows as CSV, with a prediction for each."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from unlearnd.cli.csv_output import print_csv
from unlearnd.cli.files import TABLE, file_options, reading
from unlearnd.cli.options import service
from unlearnd.client import Client
from unlearnd.client.files import FileError, Line, ReadOptions, RecordReader, Table
from unlearnd.client.files.cells import parse_text
from unlearnd.client.files.limits import take
from unlearnd.client.model import Model

_BATCH = 1000
_BATCH_BYTES = 32 << 20


@click.command()
@click.argument("model")
@click.argument("file", type=TABLE)
@click.option("--probabilities", is_flag=True, help="Add a column for each class's probability.")
@file_options
@service
def predict(
    client: Client, model: str, file: Path, probabilities: bool, options: ReadOptions
) -> None:
    """Print the rows of FILE as CSV, with a `prediction` column from the latest MODEL.

    A bad row keeps its place, with no prediction.
    """
    latest = client.latest(model)
    if probabilities:
        latest.predict_proba([])  # fails before any output if the model has none
    expect = [feature.name for feature in latest.release.features]
    with reading(file, options, expect, progress=not sys.stdout.isatty()) as table:
        print_csv(_rows(table, latest, probabilities))
    if table.problems.count == table.rows_read:
        raise FileError(f"no row of {table.name} could be read")


def _rows(table: Table, model: Model, probabilities: bool) -> Iterator[list[Any]]:
    reader = RecordReader(table, model.release.features)
    classes = (model.classes or ()) if probabilities else ()
    added = ["prediction", *(f"probability_{parse_text(value)}" for value in classes)]
    yield [f"{name}_old" if name in added else name for name in table.columns] + added
    lines = iter(table)
    while batch := [
        (line, reader.read(line)) for line in take(lines, _BATCH, _BATCH_BYTES, Line.weight)
    ]:
        records = [record for _, record in batch if record is not None]
        columns = [model.predict(records).tolist()]
        if probabilities:
            columns += model.predict_proba(records).round(6).T.tolist()
        answers = zip(*columns, strict=True)
        for line, record in batch:
            answer = [None] * len(added) if record is None else next(answers)
            yield [*(line.cells or [None] * len(table.columns)), *answer]
