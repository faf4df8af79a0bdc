"""Outside parts that some tests need."""

import os
import shutil
from pathlib import Path

import pytest


def missing(what):
    """Skip on a contributor's machine; fail in CI, where nothing may go untested."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI needs {what}")
    pytest.skip(f"needs {what}")


def program(name):
    return shutil.which(name) or missing(f"`{name}` on the PATH")


def java():
    """What a test broker needs."""
    program("java")
    program("mvn")


def data_file(relative):
    """A file of the public data sets, such as "adult/adult.data.gz"."""
    path = Path(os.environ.get("UNLEARND_DATA", "data")).resolve() / relative
    return path if path.exists() else missing(f"{relative} under $UNLEARND_DATA")
