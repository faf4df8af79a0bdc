"""Hundreds of faults under a stream of mixed events. Needs Java and Maven.

Each run ends by holding the journal against a plain replay, and checks that every request has one
receipt, that versions only rise, and that none has two contents. With Kafka, each statement has the
brokers' folders searched for its records.

Usage: faults.py [embedded] [one-broker] [three-brokers] [SEED]
"""

import logging
import random
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from tables import header, row

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.broker import QUICK, QUICK_FAILOVER, Broker, Brokers
from support.faults import FaultRun, faults_of, worker_faults

LONGEST_OUTAGE = 30  # seconds without receipts, while two of three brokers run
# A commit waits this long for a broker that hangs while it is sent the transaction's marker.
SHORTER_REQUESTS = {"request.timeout.ms": 10_000}

ON_A_CLUSTER = ["hang a broker"] * 36 + ["kill a broker"] * 16 + ["rolling restart"] * 6
CAMPAIGNS = {
    "embedded": (lambda home: nullcontext(), faults_of(kafka=False) * 14),
    "one-broker": (
        lambda home: Broker(home, settings=QUICK | QUICK_FAILOVER),
        faults_of(kafka=True) * 8,
    ),
    # These notice each other's failures at Kafka's default pace.
    "three-brokers": (
        lambda home: Brokers(home, settings=QUICK | SHORTER_REQUESTS),
        worker_faults(kafka=True) * 22 + ON_A_CLUSTER,
    ),
}


def survive(name, seed):
    start, faults = CAMPAIGNS[name]
    folder = Path(tempfile.mkdtemp(prefix=f"{name}-"))  # kept after a failure, with the logs
    with start(folder) as broker:
        run = FaultRun(folder / "workers", broker, seed, pause=0.4)

        def report(fault):
            outage = f", {max(run.outages[fault]):.1f} s at most" if broker else ""
            progress = f"{run.survived.total()}/{len(faults)}"
            print(time.strftime("%X"), f"{progress} {fault}{outage}", file=sys.stderr)

        run.run(random.Random(seed).sample(faults, len(faults)), report)
    print(f"\n{name}: {run.survived.total()} faults, {run.script.receipts.total():,} receipts")
    if broker:
        describe_outages(run)
    if name == "three-brokers":
        assert max(map(max, run.outages.values())) <= LONGEST_OUTAGE
    shutil.rmtree(folder)


def describe_outages(run):
    print(f"{run.searches} statements were searched for, of {run.searched_for:,} records in all.")
    print(f"The longest wait for a receipt was {run.longest_wait:.1f} s.")
    header("Fault", "Times", "Receipts resume: median", "At most")
    for fault, outages in sorted(run.outages.items()):
        median, longest = statistics.median(outages), max(outages)
        row(fault, run.survived[fault], f"{median:.1f} s", f"{longest:.1f} s")


if __name__ == "__main__":
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it reports every retry
    seed = next((int(word) for word in sys.argv[1:] if word.isdecimal()), 0)
    for name in [word for word in sys.argv[1:] if not word.isdecimal()] or CAMPAIGNS:
        survive(name, seed)
