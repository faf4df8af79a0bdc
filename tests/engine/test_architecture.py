"""What docs/architecture.md says of the code is so."""

import ast
import re
from pathlib import Path

import pytest

from unlearnd.engine.ledger import TRANSITIONS
from unlearnd.schemas.journal import ModelLedger

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
PACKAGES = ("schemas", "learning", "engine", "client", "streams", "workers", "cli")


def nodes(*packages):
    for path in (path for package in packages for path in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            yield path.relative_to(ROOT).as_posix(), node


def test_the_diagram_has_exactly_the_ledgers_transitions():
    drawn = re.findall(r"^ +(\w+) --> (\w+): (\w+)$", PAGE, re.MULTILINE)
    coded = [(*move, trigger) for trigger, moves in TRANSITIONS.items() for move in moves.items()]
    assert sorted(drawn) == sorted(coded)


def test_a_delete_is_followed_through_six_files_and_functions_that_exist():
    steps = re.findall(r"^\d\. \*\*`(\S+)`\*\*, `(\w+)`", PAGE, re.MULTILINE)
    assert len({file for file, _ in steps}) == len(steps) == 6
    for file, function in steps:
        assert f"def {function}(" in (ROOT / file).read_text(encoding="utf-8")


def test_every_file_that_the_page_names_exists():
    paths = re.findall(rf"`((?:{'|'.join(PACKAGES)}|tests|benchmarks)/[\w/.]*)`", PAGE)
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_only_one_file_writes_a_ledger():
    fields = {*ModelLedger.__struct_fields__, "state", "draft", "open_requests"}
    writers = {
        file
        for file, node in nodes(*PACKAGES)
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and node.attr in fields
        and re.search(r"(entry|ledger)$", ast.unparse(node.value))
    }
    assert writers == {"engine/ledger.py"}


@pytest.mark.parametrize(
    "module", ["asyncio", "threading", "time", "datetime", "os", "random", "secrets", "uuid"]
)
def test_the_engine_imports_no_task_clock_or_chance(module):
    imported = {getattr(node, "module", None) for _, node in nodes("engine")}
    imported |= {node.name for _, node in nodes("engine") if isinstance(node, ast.alias)}
    assert "msgspec" in imported
    assert module not in imported
