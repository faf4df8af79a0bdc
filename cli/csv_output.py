"""Prints CSV in which users' text stays text."""

import csv
import json
import re
from collections.abc import Iterable
from typing import Any

import click

from unlearnd.client.files.cells import parse_text
from unlearnd.client.files.conventions import NUMBER

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_csv(rows: Iterable[Iterable[Any]]) -> int:
    """Returns how many rows there were."""
    out = click.get_text_stream("stdout", encoding="utf-8")
    writer, terminal, written = csv.writer(out, lineterminator="\n"), out.isatty(), 0
    for row in rows:
        writer.writerow(_inert(cell, terminal) for cell in row)
        written += 1
    out.flush()
    return written


def _inert(cell: Any, terminal: bool) -> str:
    """The cell as text that neither a spreadsheet nor a terminal will run."""
    text = "" if cell is None else parse_text(cell)
    if text is None:
        text = json.dumps(cell, default=str)
    if text.startswith(("=", "+", "-", "@")) and len(text) > 1 and not NUMBER.fits(text):
        text = "'" + text
    return _CONTROL.sub("\ufffd", text) if terminal else text
