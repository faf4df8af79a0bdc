"""Reads CSV, TSV, JSON lines, Parquet and xlsx as people save them, in bounded memory.

    with open_table("customers.csv", expect=["churn"]) as table:
        for row in read_rows(table, config):
            print(row.id, row.record)
    print(table.problems.count, "bad rows")

A file is read once. What cannot be read without a guess is a bad row or a `FileError`.
"""

from unlearnd.client.files.opening import open_table
from unlearnd.client.files.options import FileError, ReadOptions
from unlearnd.client.files.records import FileRow, RecordReader, needed_columns, read_rows
from unlearnd.client.files.table import Line, Table

__all__ = [
    "FileError",
    "FileRow",
    "Line",
    "ReadOptions",
    "RecordReader",
    "Table",
    "needed_columns",
    "open_table",
    "read_rows",
]
