"""Look-ups and pages among 200,000 receipts beside 20,000, and what exporting them all costs.

Needs Linux. Exits with 1 if a question takes half as long again among the many.
"""

import json
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from tables import header, row

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.events import add
from support.service import Deployment, small_models, small_record

SIZES, BATCH, REPEATS = (20_000, 200_000), 1000, 101


def fill(worker, receipts):
    """The first hundred are the model `quiet`'s. Returns a time in the middle."""
    with worker.client() as client:
        client.add_many("busy", [(n, small_record(n), f"kept-{n}") for n in range(1000)])
        client.forget_many(range(100), model="quiet")
        times = [
            client.forget_many(range(n, min(n + BATCH, receipts)), model="busy")[0].received_at
            for n in range(100, receipts, BATCH)
        ]
    return times[len(times) // 2]


def questions(middle):
    search = "/v1/receipts/search"
    return {
        "`holds`": ("/v1/holds", {"subjects": ["kept-1"]}),
        "One person's receipts": (search, {"subject": 5000}),
        "One person's requests, with verdicts": ("/v1/requests", {"subject": 5000}),
        "100 receipts from a date": (search, {"since": middle, "limit": 100}),
        "100 receipts up to a date": (search, {"until": middle, "last": 100}),
        "100 receipts of a quiet model": (search, {"model": "quiet", "last": 100}),
        "100 of a busy model, from a date": (
            search,
            {"model": "busy", "since": middle, "limit": 100},
        ),
        "A page of requests, up to a date": ("/v1/requests", {"until": middle}),
    }


def timed(worker, path, body):
    started = time.perf_counter()
    status, answer = worker.http(path, json.dumps(body).encode(), timeout=120)
    assert (status, answer != b"[]") == (200, True), answer
    return time.perf_counter() - started


def export(worker):
    """Ask for every receipt in one call, while adds go on."""
    before, waits, memory = worker.metric("process_resident_memory_bytes"), [], []
    with ThreadPoolExecutor() as pool:
        exporting = pool.submit(timed, worker, "/v1/receipts/search", {})
        while not exporting.done():
            waits.append(timed(worker, "/v1/events", add(len(waits), model="quiet")))
            memory.append(worker.metric("process_resident_memory_bytes"))
    print(
        f"\nExporting {SIZES[-1]:,} in one call takes {exporting.result():.1f} s. The service "
        f"grows by {(max(memory) - before) / 1e6:.0f} MB, and the slowest of {len(waits)} adds "
        f"meanwhile takes {max(waits) * 1000:.0f} ms."
    )


def main(home, stack):
    workers = [
        stack.enter_context(Deployment(home / str(size), small_models("busy", "quiet"))).start()
        for size in SIZES
    ]
    asked = [questions(fill(worker, size)) for worker, size in zip(workers, SIZES, strict=True)]
    header("Question", f"Among {SIZES[0]:,}", f"Among {SIZES[1]:,}", "Ratio")
    ratios = []
    for name in asked[0]:
        turns = [
            [timed(worker, *its[name]) for worker, its in zip(workers, asked, strict=True)]
            for _ in range(REPEATS)
        ]
        few, many = map(statistics.median, zip(*turns, strict=True))
        ratios.append(many / few)
        row(name, f"{few * 1000:.1f} ms", f"{many * 1000:.1f} ms", f"{many / few:.2f}")
    with workers[-1].client() as client:  # compiling is not part of an add's time
        client.add_many("quiet", [(f"warm-{n}", small_record(n)) for n in range(100)])
    export(workers[-1])
    return max(ratios) > 1.5


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ExitStack() as deployments:
        sys.exit(main(Path(folder), deployments))
