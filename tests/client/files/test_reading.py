"""Each way of saving one small table gives the same records, or an error that names the fix."""

import gzip
import json
import tracemalloc
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from unlearnd.client.files import FileError, ReadOptions, needed_columns, open_table, read_rows
from unlearnd.learning.convex.config import ConvexConfig
from unlearnd.schemas.features import Feature, Label

CONFIG = ConvexConfig(
    loss="logistic",
    id="id",
    label=Label(column="ok", classes=("no", "yes")),
    features={
        "amount": Feature(range=(0, 1)),
        "joined": Feature(dates=(date(2020, 1, 1), date(2030, 1, 1))),
        "city": Feature(categories=("Köln", "Paris")),
    },
)
HEADER = "id,amount,joined,city,ok\n"
BODY = "1,1234.5,2024-01-31,Köln,yes\n2,0.25,2024-02-01,Paris,no\n3,,2024-03-04,Paris,no\n"
CLEAN = HEADER + BODY
RECORDS = {
    "1": {"amount": 1234.5, "joined": "2024-01-31", "city": "Köln", "ok": "yes"},
    "2": {"amount": 0.25, "joined": "2024-02-01", "city": "Paris", "ok": "no"},
    "3": {"joined": "2024-03-04", "city": "Paris", "ok": "no"},
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
NAMES = tuple(HEADER.strip().split(","))


def dated(*dates):
    text = CLEAN
    for record, spelling in zip(RECORDS.values(), dates, strict=True):
        text = text.replace(record["joined"], spelling)
    return text


@pytest.fixture
def read(tmp_path):
    def read(content, config=CONFIG, name="data.csv", **options):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_table(path, ReadOptions(**options), needed_columns(config)) as table:
            return {row.id: row.record for row in read_rows(table, config)}, table.problems.first

    return read


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " , "),
    "decimal comma": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\u202f234"),
    "thousands commas": CLEAN.replace("1234.5", '"$1,234.50"'),
    "exponent": CLEAN.replace("0.25", "2.5E-01"),
    "titles": "Report, 2024\nTarget,ok\n,,,,\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "spare separators": HEADER + BODY.replace("\n", ",\n"),
    "unnamed index": "," + CLEAN.replace("\n", "\n0,", 3),
    "repeated header": CLEAN.replace("\n2,", f"\n{HEADER}2,"),
    "upper case": CLEAN.upper(),
    "decomposed accent": CLEAN.replace("ö", "o\u0308"),
    "full-width letters": CLEAN.replace("Paris", "Ｐａｒｉｓ"),
    "full stop after the label": HEADER + BODY.replace("\n", ".\n"),
    "ids as floats": CLEAN.replace("\n2,", "\n2.0,"),
    **{f"missing as {mark}": CLEAN.replace(",,", f",{mark},") for mark in ("?", "NA", " ", "-")},
    "day first": dated("31/01/2024", "01/02/2024", "04/03/2024"),
    "month first": dated("1/31/2024", "2/1/2024", "3/4/2024"),
    "other dates": dated("31-Jan-2024", '"February 1st, 2024"', "2024/3/4 00:00"),
    "json lines": "\n".join(json.dumps({"id": int(id)} | row) for id, row in RECORDS.items()),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_it_reads_as_the_clean_file(read, content):
    assert read(content) == (RECORDS, [])


@pytest.mark.parametrize(
    ("content", "fix", "options"),
    [
        (BODY, "--columns", {"columns": NAMES}),
        ("|a title\n" + GERMAN.split("\n", 1)[1], "--columns", {"columns": NAMES}),
        (CLEAN.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
    ],
)
def test_the_error_names_the_option_that_reads_it(read, content, fix, options):
    with pytest.raises(FileError, match=fix):
        read(content)
    assert read(content, **options) == (RECORDS, [])


@pytest.mark.parametrize(
    ("cells", "option", "readings"),
    [
        ("1,234;2024-01-31", "decimal", {"point": 1234, "comma": 1.234}),
        ("1.234;2024-01-31", "decimal", {"point": 1.234, "comma": 1234}),
        ("1;01/02/2024", "date_order", {"dmy": "2024-02-01", "mdy": "2024-01-02"}),
    ],
)
def test_an_ambiguous_cell_is_never_guessed(read, cells, option, readings):
    content = HEADER.replace(",", ";") + f"1;{cells};Paris;no\n"
    with pytest.raises(FileError, match=f"line 2: .* --{option.replace('_', '-')}"):
        read(content)
    for choice, value in readings.items():
        assert value in read(content, **{option: choice})[0]["1"].values()


def test_dates_in_both_orders_settle_nothing(read):
    with pytest.raises(FileError, match=r"line 4.*--date-order"):
        read(dated("31/01/2024", "01/31/2024", "04/03/2024"))


@pytest.mark.parametrize(("cell", "cause"), [('"1,234"', "--decimal"), ("1.5", None)])
def test_an_ambiguous_cell_far_down_is_a_bad_row(read, cell, cause):
    rows = "".join(f"{id},1,,Paris,no\n" for id in range(2500))
    records, problems = read(f"{HEADER}{rows}last,{cell},,Paris,no\n")
    assert [line for line, text in problems if cause in text] == ([2502] if cause else [])
    assert ("last" in records) == (cause is None)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        *((f"9,{cell},,Paris,no", "number") for cell in ("5 kg", "inf", "1e999", "1_0", '"1,2,3"')),
        *((f"9,1,{cell},Paris,no", "date") for cell in ("45322", "1/2/24", "2024-02-30", "May")),
        ("9,1,,Paris,maybe", "classes"),
        ("9,1,,Paris,", "label and is missing"),
        (",1,,Paris,no", "id and is missing"),
        ("1.23457E+15,1,,Paris,no", "rounded"),
        ("9,1,,Paris", "5 cells, not 4"),
        ("9,1,,Paris,no,", "5 cells, not 6"),
        ('9,1,,"Paris,no', "stray quote"),
    ],
)
def test_a_bad_row_is_listed_by_line_and_the_rest_go_in(read, row, cause):
    records, [(line, text)] = read(CLEAN.replace("\n2,", f"\n{row}\n2,"))
    assert (records, line) == (RECORDS, 3)
    assert cause in text


def test_json_lines_go_on_past_lines_that_are_not_objects(read):
    records, problems = read(f"# exported\n{SAME['json lines']}\n[1]\n{'[' * 100_000}\n")
    assert (records, [line for line, _ in problems]) == (RECORDS, [1, 5, 6])


def test_a_row_of_totals_is_no_record(read):
    assert read(CLEAN + "Total,1234.75,,,no\n") == (RECORDS, [(5, "is a row of totals")])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        (CLEAN.replace("amount", "amounts"), "no column 'amount'; did you mean 'amounts'"),
        (CLEAN.replace("\n", ",x\n").replace(",x\n", ",city\n", 1), "2 columns named 'city'"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        (json.dumps(list(RECORDS.values()), indent=1), "not JSON lines"),
        (b"PAR1 and no more", "damaged Parquet"),
        (b"PK\x03\x04 and no more", "xlsx"),
        ("x" * (5 << 20), "over 4 MB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_file_says_why(read, content, message):
    with pytest.raises(FileError, match=message):
        read(content)


def test_quotes_in_a_tsv_file_never_swallow_rows(read):
    config = ConvexConfig(loss="logistic", label=CONFIG.label, features={"text": Feature(text=8)})
    texts = ['"Hi" she said', '"opens', "plain", 'closes"', '"never closed', "last"]
    content = 'ok\ttext\nno\t"two\nlines"\n' + "".join(f"yes\t{text}\n" for text in texts)
    records, problems = read(content, config, "sms.tsv.gz")
    assert [record["text"] for record in records.values()] == ["two\nlines", *texts]
    assert (list(records), problems) == ([f"sms:{row}" for row in range(1, 8)], [])


def test_parquet(read, tmp_path):
    columns = {
        "id": [1, 2, 3],
        "amount": [Decimal("1234.50"), Decimal("0.25"), None],
        "joined": [date.fromisoformat(record["joined"]) for record in RECORDS.values()],
        "city": pa.array(["Köln", "Paris", "Paris"]).dictionary_encode(),
        "ok": ["yes", "no", "no"],
    }
    parquet.write_table(pa.table(columns), tmp_path / "data.csv")
    assert read(None) == (RECORDS, [])
    assert read(gzip.compress((tmp_path / "data.csv").read_bytes())) == (RECORDS, [])


def test_a_workbook_is_read_from_the_sheet_with_the_columns(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this export"])
    sheet = book.create_sheet("Data")
    for row in (["Customers"], [], [None, *NAMES]):
        sheet.append(row)
    for id, record in RECORDS.items():
        joined = datetime.fromisoformat(record["joined"])
        sheet.append([None, float(id), record.get("amount"), joined, record["city"], record["ok"]])
    sheet.append([None, 4, "#DIV/0!", None, None, "no"])
    book.save(tmp_path / "data.csv")
    expected = (RECORDS, [(7, "'amount' is not a plain number")])
    assert read(None) == expected
    book.copy_worksheet(sheet)
    book.save(tmp_path / "data.csv")
    with pytest.raises(FileError, match="--sheet: 'Data', 'Data Copy'"):
        read(None)
    assert read(None, sheet="Data") == expected


def test_memory_does_not_grow_with_the_file(tmp_path):
    def peak(rows):
        path = tmp_path / "long.csv"
        path.write_text(HEADER + "".join(f"{i},{i}.5,,x{i},no\n" for i in range(rows)))
        tracemalloc.start()
        with open_table(path, expect=NAMES) as table:
            assert sum(1 for _ in read_rows(table, CONFIG)) == rows
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(16_000) < 1.2 * peak(4_000)
