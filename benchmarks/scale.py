"""The embedded service with 100,000 Adult records and with 1,000,000: what grows, and who waits?

Needs Linux, 4 GB of memory and the data sets under $UNLEARND_DATA. Other sizes may be given as
arguments. Exits with 1 if a limit is missed.
"""

import json
import random
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import msgspec
from tables import header, row

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import adult
from support.events import add
from support.processes import eventually
from support.service import Deployment, small_models

SIZES = 100_000, 1_000_000
PER_REQUEST, ROUNDS, MODELS, SCRAPES = 2000, 10, 300, 10
DELETIONS = 20_000  # enough to share the larger model's rare passes over its rows
ERASE_WITHIN = 120  # seconds; so long that the erasure begins after the deletions are timed
MOST_GROWTH = 1.2  # on top of the growth in records
MOST_RESTART_MEMORY = 1.25  # of the load's
SAME_COST = 1.1  # the most that two equal times may differ by, for the machine's drift
LONGEST_WAIT = 0.5

LOAD, RESTART = "Load, s", "Restart, s"
LOAD_PEAK, RESTART_PEAK = "Peak memory of the load, MB", "Peak memory of the restart, MB"
DELETION = "A deletion, to its receipt, µs"
ERASURE = "Longest wait during an erasure, s"
SCRAPE = f"Longest wait during scrapes of {MODELS} models, s"


def post(worker, body):
    status, answer = worker.http("/v1/events", body, timeout=120)
    assert status == 200
    assert json.loads(answer)["rejected"] == []


def income(worker):
    return json.loads(worker.http("/v1/models", timeout=120)[1])[0]


def publish(worker):
    """Returns once the model has learned every event so far."""
    with worker.client(timeout=600) as client:
        return client.publish("income")


def bodies(events, size):
    return [msgspec.json.encode(events[i : i + size]) for i in range(0, len(events), size)]


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def send_and_publish(worker, requests):
    for body in requests:
        post(worker, body)
    return publish(worker)


def peak_megabytes(worker):
    """After a load or a start the service also times a retraining, so that is waited for."""
    eventually(lambda: income(worker)["live"]["retrain_seconds"], timeout=600, interval=0.5)
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


def longest_wait(worker, work):
    """Of single adds to another model, which are sent for as long as the work takes."""
    with ThreadPoolExecutor(1) as thread:
        working, waits = thread.submit(work), []
        while not (waits and working.done()):
            body = json.dumps(add(len(waits)) | {"model": "m1"}).encode()
            waits.append(seconds(post, worker, body))
            time.sleep(0.005)
        working.result()
    return max(waits)


class Trial:
    """A service of one size, and its figures."""

    def __init__(self, deployment, size):
        self.deployment, self.size, self.figures = deployment, size, {}
        gone = random.Random(0).sample(range(size), DELETIONS)
        self.deletes = bodies([{"op": "delete", "model": "income", "id": id} for id in gone], 50)

    @property
    def worker(self):
        return self.deployment.workers[-1]

    def start(self, models):
        others = small_models(*(f"m{number}" for number in range(1, models)))
        self.deployment.configure(adult.section() + others, f'erase_within = "{ERASE_WITHIN}s"')
        return publish(self.deployment.start())

    def adds(self, rows):
        event = {"op": "add", "model": "income"}
        adds = [
            event | {"id": i, "subject": f"s{i}", "record": rows[i % len(rows)]}
            for i in range(self.size)
        ]
        return bodies(adds, PER_REQUEST)

    def erase(self):
        def erasure():
            eventually(lambda: income(self.worker)["erased_through"] == DELETIONS, 600, 0.5)

        return longest_wait(self.worker, erasure)

    def restart(self):
        def scrapes():
            assert all(self.worker.http("/metrics")[0] == 200 for _ in range(SCRAPES))

        self.figures[RESTART] = seconds(self.start, 2)
        self.figures[RESTART_PEAK] = peak_megabytes(self.worker)
        self.worker.stop()
        assert self.start(MODELS).records == self.size - DELETIONS
        self.figures[SCRAPE] = longest_wait(self.worker, scrapes)
        self.worker.stop()


def seconds_in_turns(trials, requests):
    """Each sends a share of its requests in turn, so that the machine's drift falls on both."""
    totals = [0] * len(trials)
    for turn in range(ROUNDS):
        for place, (trial, own) in enumerate(zip(trials, requests, strict=True)):
            totals[place] += seconds(send_and_publish, trial.worker, own[turn::ROUNDS])
    return zip(trials, totals, strict=True)


def measure(trials):
    rows = adult.records()
    for trial in trials:
        trial.start(models=2)
    for trial, took in seconds_in_turns(trials, [trial.adds(rows) for trial in trials]):
        trial.figures |= {LOAD: took, LOAD_PEAK: peak_megabytes(trial.worker)}
    for trial, took in seconds_in_turns(trials, [trial.deletes for trial in trials]):
        trial.figures[DELETION] = took / DELETIONS * 1e6
    with ThreadPoolExecutor() as threads:  # their erasures fall due together
        for trial, wait in zip(trials, list(threads.map(Trial.erase, trials)), strict=True):
            trial.figures[ERASURE] = wait
            trial.worker.stop()
    for trial in trials:
        trial.restart()


def main(home, sizes):
    with ExitStack() as stack:
        trials = [Trial(stack.enter_context(Deployment(home / str(n), "")), n) for n in sizes]
        measure(trials)
    small, large = (trial.figures for trial in trials)
    growth = MOST_GROWTH * sizes[1] / sizes[0]
    most_ratio = dict.fromkeys([LOAD, RESTART, LOAD_PEAK, RESTART_PEAK], growth)
    most_ratio[DELETION] = SAME_COST
    missed = [name for name, most in most_ratio.items() if large[name] > most * small[name]]
    missed += [name for name in (ERASURE, SCRAPE) if max(small[name], large[name]) > LONGEST_WAIT]

    header("Records", f"{sizes[0]:,}", f"{sizes[1]:,}", "Ratio")
    for name in small:
        cells = (f"{x:,.0f}" if x >= 100 else f"{x:.3g}" for x in (small[name], large[name]))
        row(name, *cells, f"{large[name] / small[name]:.2f}")
    share = large[RESTART_PEAK] / large[LOAD_PEAK]
    print(f"\nAt {sizes[1]:,} records a restart peaks at {share:.2f} times the load's memory.")
    return missed + ["the restart's memory against the load's"] * (share > MOST_RESTART_MEMORY)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        missed = main(Path(folder), tuple(map(int, sys.argv[1:])) or SIZES)
    sys.exit(f"missed: {'; '.join(missed)}" if missed else 0)
