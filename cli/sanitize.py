"""`unlearnd sanitize`: prints differentially private synthetic data for a file."""

import math
from pathlib import Path
from random import SystemRandom
from typing import get_args

import click

from unlearnd.cli.csv_output import print_csv
from unlearnd.cli.files import FILE, count, file_options, reading, say
from unlearnd.cli.options import config_option
from unlearnd.client.files import FileError, ReadOptions, RecordReader
from unlearnd.learning.littlestone.synthetic import Sanitizer, Synthesizer
from unlearnd.schemas.config_file import load_model


@click.command()
@click.argument("model")
@click.argument("file", type=FILE)
@config_option
@click.option(
    "--epsilon",
    type=click.FloatRange(0.001, 1000),
    default=1.0,
    show_default=True,
    help="The privacy that this run spends.",
)
@click.option(
    "--rows",
    type=click.IntRange(1, 10_000_000),
    help="How many rows to print. By default, a noisy count of the file's.",
)
@click.option(
    "--sanitizer",
    type=click.Choice(get_args(Sanitizer)),
    default="histogram",
    show_default=True,
    help="Noise every count, or only those of the rules that fit worst.",
)
@click.option("--no-label", is_flag=True, help="Neither read nor print the label.")
@file_options
def sanitize(
    model: str,
    file: Path,
    config_file: Path,
    epsilon: float,
    rows: int | None,
    sanitizer: Sanitizer,
    no_label: bool,
    options: ReadOptions,
) -> None:
    """Print private synthetic CSV on which each of MODEL's rules scores about as on FILE.

    It needs no service. Each run spends its own epsilon, which no model's budget counts.
    """
    if math.isnan(epsilon):
        raise click.BadParameter("it must be a number", param_hint="--epsilon")
    settings = load_model(config_file, model)
    synthesizer = Synthesizer(settings, labelled=not no_label)
    with reading(file, options, synthesizer.columns) as table:
        reader = RecordReader(table, settings.columns, None if no_label else settings.label)
        for line in table:
            if (record := reader.read(line)) is not None:
                synthesizer.add(record)
    if table.problems.count == table.rows_read:
        raise FileError(f"no row of {table.name} could be read")

    print_csv([synthesizer.columns])
    records = synthesizer.synthesize(epsilon, sanitizer, SystemRandom(), rows)
    written = print_csv([record[name] for name in synthesizer.columns] for record in records)
    say(
        f"Wrote {count(written, 'synthetic row')}, private at epsilon = {epsilon:g}. "
        "Another run on these records adds to that."
    )
