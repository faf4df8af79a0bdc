"""A file past a limit is refused, and one that is only large is read in bounded memory."""

import gzip
import hashlib
import io
import json
import random
import sys
import tracemalloc

import pytest

from support import oversize
from unlearnd.client.files import FileError, Line, open_table
from unlearnd.client.files.records import id_prefix


@pytest.fixture
def read(tmp_path):
    def read(content, each=lambda line: line.number):
        (path := tmp_path / "file").write_bytes(content)
        with open_table(path, expect=["x", "y"]) as table:
            return [each(line) for line in table]

    return read


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.parametrize(("make", "cause"), oversize.FILES.values(), ids=oversize.FILES)
def test_a_file_past_a_limit_is_refused_in_bounded_memory(read, make, cause):
    content = make()
    with oversize.added_memory() as added:
        with pytest.raises(FileError, match=cause):
            read(content)
        assert added() < 200


def long_rows(form, rows, note):
    if form == "parquet":
        return oversize.parquet_file([note] * rows)
    if form == "csv":
        return ("x,y,note\n" + f"1,no,{note}\n" * rows).encode()
    return (json.dumps({"x": 1, "y": "no", "note": note}) + "\n").encode() * rows


@pytest.mark.parametrize("form", ["csv", "json", "parquet"])
def test_long_rows_are_not_all_read_ahead(read, monkeypatch, form):
    for name in ("table.HEAD_BYTES", "json_lines.HEAD_BYTES", "parquet._BATCH_BYTES"):
        monkeypatch.setattr(f"unlearnd.client.files.{name}", 1 << 20)
    content = long_rows(form, 800, note := random.Random(0).randbytes(25_000).hex())
    tracemalloc.start()
    whole = read(content, lambda line: line.cells[2] == note)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert whole == [True] * 800
    assert peak < 20e6


def test_gzipped_data_is_read_whether_its_lines_are_long_or_repeat(read):
    note = random.Random(0).randbytes(250_000).hex()
    assert len(read(gzip.compress(long_rows("csv", 30, note), 1))) == 30
    assert len(read(gzip.compress(long_rows("csv", 300, "0" * 50_000)))) == 300


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_is_read_in_any_encoding(read, encoding):
    options = {"use_dictionary": ["y"], "column_encoding": {"note": encoding}, "row_group_size": 2}
    content = oversize.parquet_file(notes := ["a", "ab", None], **options)
    assert read(content, lambda line: line.cells[2]) == notes


def test_a_workbook_may_reach_its_last_row_and_column(read):
    row = b'<row r="1048576"><c r="A1048576"><v>1</v></c><c r="XFD1048576"/></row>'
    assert read(oversize.workbook(row)) == [1_048_576]


def test_a_pipes_ids_do_not_depend_on_how_much_is_read_ahead(monkeypatch):
    monkeypatch.setattr("unlearnd.client.files.table.HEAD_BYTES", 1000)
    lines = [Line(number, [str(number), "é"]) for number in range(2, 2100)]
    text = "x,y\n" + "".join(",".join(line.cells) + "\n" for line in lines)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    released = hashlib.sha256(ascii(lines[:2000]).encode()).hexdigest()[:8]
    with open_table("-") as table:
        assert id_prefix(table) == f"stdin-{released}"
        assert list(table) == lines
