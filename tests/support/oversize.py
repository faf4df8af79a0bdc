"""Bodies and files that are past a limit, and ways to see what refusing them costs."""

import gzip
import io
import re
import socket
import zipfile
import zlib
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import openpyxl
import pyarrow as pa
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from pyarrow import parquet

SIZE = 16_000_000
MEGABYTE = b"x" * 1_000_000


def array(item, last=None, size=SIZE):
    return b"[%b%b" % ((item + b",") * (size // (len(item) + 1)), last or item + b"]")


def lines(line):
    return line * (SIZE // len(line))


def gzipped(head, repeated, times):
    """Joined gzip streams, which are much quicker to make than one long one."""
    return gzip.compress(head) + gzip.compress(repeated) * times


TOO_MANY = {
    "[0,0,…]": lambda: array(b"0"),
    "[[],[],…]": lambda: array(b"[]"),
    "[{},{},…]": lambda: array(b"{}"),
    '["","",…]': lambda: array(b'""'),
    "tiny items and a NaN": lambda: array(b"[]", b"NaN]"),
    "tiny items and a broken tail": lambda: array(b"[]", b"["),
    "tiny items and bad UTF-8": lambda: array(b"[]", b'"\xe9"]'),
    "a million items, the last NaN": lambda: array(b"[]", b"NaN]", 2_990_000),
    "lines of 0": lambda: lines(b"0\n"),
    "lines of 0, ended by CR": lambda: lines(b"0\r"),
    "lines of []": lambda: lines(b"[]\n"),
    "lines of small arrays": lambda: lines(array(b"0", size=2000) + b"\n"),
}

# Each is one event at most, and is answered with 200.
ONE_BAD_EVENT = {
    "one event of tiny items": lambda: b'{"model":"m","x":%b}' % array(b"[]"),
    "the same with a NaN": lambda: b'[{"model":"m","x":%b}]' % array(b"[]", b"NaN]"),
    "the same, cut short": lambda: b'[{"model":"m","x":%b' % array(b"[]"),
    "tiny items as its request": lambda: b'{"request":%b}' % array(b"[]"),
    "deep nesting": lambda: b"[" * SIZE,
}

BOMBS = {
    "gzip": lambda: gzipped(b"[", b"0," * 5_000_000, 400),
    "deflate": lambda: zlib.compress(bytes(3 * SIZE)),
}


@contextmanager
def stalled_uploads(url, count, sent, chunked=False, declared=SIZE):
    """Connections that each send the start of a body, and then nothing."""
    framing = (
        f"Transfer-Encoding: chunked\r\n\r\n{declared:x}\r\n"
        if chunked
        else f"Content-Length: {declared}\r\n\r\n"
    )
    start = f"POST /v1/events HTTP/1.1\r\nHost: localhost\r\n{framing}".encode() + b" " * sent
    connections = []
    try:
        for _ in range(count):
            connections.append(socket.create_connection(("127.0.0.1", urlsplit(url).port)))
            connections[-1].settimeout(0.02)
            with suppress(TimeoutError):  # the buffers are full, and the service is not reading
                connections[-1].sendall(start)
        yield connections
    finally:
        for connection in connections:
            connection.close()


def megabytes(pid, field):
    """From Linux: VmRSS is a process's memory now, and VmHWM its peak."""
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


@contextmanager
def added_memory(pid="self"):
    """Yields a function that gives the peak so far, in MB above the start."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
    before = megabytes(pid, "VmRSS")
    yield lambda: megabytes(pid, "VmHWM") - before


def workbook(rows=b"", strings=b"", styles=b""):
    """A header of x and y, and then `rows` as XML."""
    book, plain, edited = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append(["x", "y"])
    book.save(plain)
    with zipfile.ZipFile(plain) as source:
        parts = {name: source.read(name) for name in source.namelist()}
    parts["xl/sharedStrings.xml"] = b'<sst xmlns="%b"></sst>' % SHEET_MAIN_NS.encode()
    listed = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{SHARED_STRINGS}"/>'
    for name, end, xml in (
        ("[Content_Types].xml", b"</Types>", listed.encode()),
        ("xl/worksheets/sheet1.xml", b"</sheetData>", rows),
        ("xl/sharedStrings.xml", b"</sst>", strings),
        ("xl/styles.xml", b"</cellXfs>", styles),
    ):
        parts[name] = parts[name].replace(end, xml + end)
    with zipfile.ZipFile(edited, "w", zipfile.ZIP_DEFLATED) as target:
        for name, xml in parts.items():
            target.writestr(name, xml)
    return edited.getvalue()


def _varied(tag, count):
    return b"".join(b'<%b s="%d"/>' % (tag, n) + b"<%b/>" % tag * 99 for n in range(count // 100))


def parquet_file(note, **options):
    out, rows = io.BytesIO(), len(note)
    table = pa.table({"x": [1] * rows, "y": ["no"] * rows, "note": note})
    parquet.write_table(table, out, compression="zstd", store_schema=False, **options)
    return out.getvalue()


def _repeated_text(rows):
    return pa.DictionaryArray.from_arrays([0] * rows, [MEGABYTE.decode()])


# Each file, and a word of its refusal.
FILES = {
    "gzip, CSV lines of 3 MB": (
        lambda: gzipped(b"x,y,note\n", b"1,no,%b\n" % (3 * MEGABYTE), 1300),
        "very long lines",
    ),
    "gzip, CSV lines of 200 KB": (
        lambda: gzipped(b"x,y,note\n", b"1,no,%b\n" % MEGABYTE[:200_000] * 10, 1500),
        "very long lines",
    ),
    "gzip, JSON lines of tiny items": (
        lambda: gzipped(b"", b'{"x":1,"y":"no","note":%b}\n' % array(b"[]", size=3_900_000), 1000),
        "very long lines",
    ),
    "gzip, one endless line": (lambda: gzipped(b"", MEGABYTE, 4000), "over 4 MB"),
    "gzip, an endless workbook": (lambda: gzipped(b"PK\x03\x04", MEGABYTE, 4000), "200 times"),
    "CSV, a million columns": (lambda: b"x,y%b\n" % (b",ab" * 1_000_000) * 10, "100,000 columns"),
    "CSV, one row of endless lines": (lambda: b"x,y\n" + b'"abcdefgh\n",' * 500_000, "over 4 MB"),
    "CSV, quotes that never pair": (lambda: b"x,y\n" + b'a","b\n' * 50_000, "do not pair"),
    "JSON lines, ever new keys": (
        lambda: b"".join(
            b"{%b}\n" % b",".join(b'"%d.%d":0' % (row, key) for key in range(500))
            for row in range(500)
        ),
        "100,000 columns",
    ),
    "xlsx, row 2,000,000,000": (
        lambda: workbook(b'<row r="2000000000"><c><v>1</v></c></row>'),
        "1,048,576",
    ),
    "xlsx, column ZZZZZZ": (
        lambda: workbook(b'<row><c r="ZZZZZZ2"><v>1</v></c></row>'),
        "not a readable",
    ),
    "xlsx, a row of 5 million cells": (
        lambda: workbook(b"<row>%b</row>" % (b"<c/>" * 5_000_000)),
        "100 times",
    ),
    "xlsx, endless shared strings": (
        lambda: workbook(strings=b"<si><t>a</t></si>" * 4_000_000),
        "100 times",
    ),
    "xlsx, endless styles": (lambda: workbook(styles=b"<xf/>" * 4_000_000), "100 times"),
    "xlsx, a long row that packs less well": (
        lambda: workbook(b"<row>%b</row>" % _varied(b"c", 500_000)),
        "100,000 columns",
    ),
    "xlsx, over a million styles": (lambda: workbook(styles=_varied(b"xf", 1_100_000)), "XML tags"),
    "Parquet, a 1 MB text in every row": (
        lambda: parquet_file(_repeated_text(2000)),
        "very long values",
    ),
    "Parquet, a text of 50 MB": (lambda: parquet_file(["x" * 50_000_000]), "very long values"),
    "Parquet, a list of 20 million": (
        lambda: parquet_file(pa.ListArray.from_arrays([0, 20_000_000], pa.nulls(20_000_000))),
        "64 MB",
    ),
}
