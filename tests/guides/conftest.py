import shutil

import pytest

from guides.reader import GUIDES, Reader
from support.needs import program


@pytest.fixture
def reader(tmp_path):
    """A reader who has the sample files, and has opened the first guide."""
    program("bash")
    for sample in GUIDES.glob("*.csv"):
        shutil.copy(sample, tmp_path)
    reader = Reader(tmp_path)
    reader.open("first-model.md")
    yield reader
    for terminal in reader.terminals:
        terminal.kill()


@pytest.fixture
def service(reader):
    """The terminal of the service that the first guide leaves running, with its records."""
    reader.run("unlearnd init")
    terminal = reader.start("unlearnd serve")
    reader.run("unlearnd add")
    return terminal
