"""Looking for bytes in files that a running program keeps changing."""

from contextlib import suppress


def contents(folders):
    for path in (path for folder in folders for path in folder.rglob("*")):
        with suppress(FileNotFoundError, IsADirectoryError):
            if "index" not in "".join(path.suffixes):  # large, sparse, and offsets only
                yield path.read_bytes()


def found_in(folders, markers):
    return {marker for data in contents(folders) for marker in markers if marker in data}
