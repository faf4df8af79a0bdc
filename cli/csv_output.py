"""Prints CSV in which users' text stays text."""

import csv
from collections.abc import Iterable
from typing import Any

import click

from unlearnd.cli.terminal import without_controls
from unlearnd.client.rendering import inert_cell, moved_aside


def print_csv(rows: Iterable[Iterable[Any]]) -> int:
    """Returns how many rows there were."""
    out = click.get_text_stream("stdout", encoding="utf-8")
    writer, terminal, written = csv.writer(out, lineterminator="\n"), out.isatty(), 0
    for row in rows:
        cells = map(inert_cell, row)
        writer.writerow(map(without_controls, cells) if terminal else cells)
        written += 1
    out.flush()
    return written


def extended_header(columns: list[str], added: list[str]) -> list[str]:
    return [moved_aside(name, columns) if name in added else name for name in columns] + added
