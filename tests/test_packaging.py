"""What a user installs is complete, and works away from the checkout."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from support.needs import program

ROOT = Path(__file__).parents[1]
PACKAGES = ("schemas", "learning", "engine", "client", "streams", "workers", "cli")


@pytest.mark.timeout(600)
def test_the_wheel_holds_every_file_and_runs_the_demo(tmp_path):
    uv, source = program("uv"), tmp_path / "source"
    for package in PACKAGES:
        shutil.copytree(
            ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    files = {f"unlearnd/{path.relative_to(source)}" for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([uv, "build", "-q", "--wheel", "-o", tmp_path, source], check=True)
    [wheel] = tmp_path.glob("*.whl")
    assert files <= set(zipfile.ZipFile(wheel).namelist())

    command = [uv, "tool", "run", "-q", "-c", ROOT / "constraints.txt", "--from", wheel]
    demo = subprocess.run(
        [*command, "unlearnd", "demo"],
        cwd=tmp_path,
        env=os.environ | {"UV_COMPILE_BYTECODE": "0"},
        capture_output=True,
        text=True,
    )
    assert demo.returncode == 0, demo.stderr
    assert "signature" in demo.stdout
