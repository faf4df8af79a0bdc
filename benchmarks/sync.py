"""A sync with 1% of the rows changed, beside their first load, in the embedded service.

Needs the data sets under $UNLEARND_DATA. Exits with 1 if the larger sync is the slower.
"""

import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tables import header, row

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import adult
from support.service import UNLEARND, Deployment

ROUNDS = 3


def export(file, records, rows, changed):
    """Adult's rows over and over. The changes add, replace and drop a row in turn."""
    with file.open("w", newline="") as out:
        writer = csv.DictWriter(out, ["id", *records[0]])
        writer.writeheader()
        for id in range(rows):
            change = id // 100 % 3 if changed and id % 100 == 0 else None
            if change == 0:
                writer.writerow({"id": f"new-{id}"} | records[id % len(records)])
            if change != 2:
                writer.writerow({"id": id} | records[(id + (change == 1)) % len(records)])


def timed(*arguments):
    """Its seconds, its peak memory in MB, and its output."""
    started = time.perf_counter()
    with subprocess.Popen([*UNLEARND, *arguments], stdout=subprocess.PIPE, text=True) as command:
        output = command.stdout.read()
        _, status, usage = os.wait4(command.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss / 1024, output


def load_and_sync(home, first, second, rows):
    with Deployment(home, adult.section(settings='id = "id"')) as deployment:
        url = deployment.start().url
        load, _, _ = timed("add", "income", first, "--url", url)
        sync, memory, output = timed("sync", "income", second, "--url", url)
    counts = json.loads(output)
    assert counts["added"] + counts["replaced"] + counts["deleted"] == rows // 100, counts
    return load, sync, load / sync, memory


def main(home):
    records, first, second = adult.records(), home / "first.csv", home / "second.csv"
    header("Rows", "First load", "Sync", "Speed-up", "The command's memory")
    for rows in 100_000, 1_000_000:
        export(first, records, rows, changed=False)
        export(second, records, rows, changed=True)
        rounds = [load_and_sync(home / f"{rows}-{n}", first, second, rows) for n in range(ROUNDS)]
        load, sync, gain, memory = map(statistics.median, zip(*rounds, strict=True))
        row(f"{rows:,}", f"{load:.1f} s", f"{sync:.1f} s", f"{gain:.2f}×", f"{memory:.0f} MB")
    return gain > 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(Path(folder)))
