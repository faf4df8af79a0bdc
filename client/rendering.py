"""Pages and spreadsheets in which users' text stays text."""

import csv
import io
import json
from collections.abc import Container, Iterable
from typing import Any

from unlearnd.client.files.cells import parse_text
from unlearnd.client.files.conventions import NUMBER


def moved_aside(name: str, taken: Container[str]) -> str:
    """A free name for a user's column, when an answer of ours needs its own."""
    free = f"{name}_old"
    while free in taken:
        free += "_old"
    return free


def render_html(package: str, template: str, /, **values: object) -> str:
    """The template escapes all that it is given."""
    import jinja2  # slow to load, and most commands write no page

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(package, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template(template).render(**values)


def inert_cell(cell: Any) -> str:
    """The cell as text that no spreadsheet will run."""
    text = "" if cell is None else parse_text(cell)
    if text is None:
        text = json.dumps(cell, default=str)
    if text.startswith(("=", "+", "-", "@")) and len(text) > 1 and not NUMBER.fits(text):
        return "'" + text
    return text


def spreadsheet(rows: Iterable[Iterable[Any]]) -> str:
    """CSV. It starts with a byte-order mark, without which Excel misreads UTF-8."""
    out = io.StringIO()
    csv.writer(out).writerows(map(inert_cell, row) for row in rows)
    return "\ufeff" + out.getvalue()
