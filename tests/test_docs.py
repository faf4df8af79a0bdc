"""Every page's tables are whole, and its links lead somewhere."""

import re
from itertools import groupby
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_rows(text):
    """Markdown drops what follows a row's last column, without a sign."""
    for is_table, lines in groupby(text.splitlines(), lambda line: line.startswith("|")):
        if is_table:
            header, *rows = (re.split(r"(?<!\\)\|", line) for line in lines)
            yield from (row for row in rows if len(row) != len(header) or row[-1])


@every_page
def test_each_row_has_its_tables_columns(page):
    assert list(broken_rows(prose(page))) == []


@pytest.mark.parametrize("row", ["| 1 | 2 | more", "| 1 | 2 | 3 |", "| 1 |"])
def test_a_broken_row_is_noticed(row):
    assert list(broken_rows(f"| a | b |\n|---|---|\n{row}"))


@every_page
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
