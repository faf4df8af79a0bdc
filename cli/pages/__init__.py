"""HTML pages that need no script and no other file. Templates escape all that they are given."""

from pathlib import Path

from unlearnd.cli.options import check_output, write_output
from unlearnd.client.rendering import render_html


def check_page_name(path: Path | None) -> None:
    if path:
        check_output(path, (".html", ".htm"), "-o")


def render_page(template: str, **values: object) -> str:
    """`template` is a path within `cli/`."""
    return render_html("unlearnd.cli", template, **values)


def write_page(path: Path, template: str, **values: object) -> None:
    write_output(path, render_page(template, **values))
