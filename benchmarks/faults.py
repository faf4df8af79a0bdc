"""Over 200 faults under a stream of mixed events, in both modes. Needs Java and Maven.

Each run ends by holding the journal against a plain replay, and checks that every request has one
receipt, that versions only rise, and that none has two contents. Usage: faults.py [SEED]
"""

import logging
import random
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.broker import Broker
from support.faults import FaultRun, faults_of


def survive(home, broker, rounds, seed):
    faults = faults_of(kafka=broker is not None) * rounds
    random.Random(seed).shuffle(faults)
    run = FaultRun(home, broker, seed)
    run.run(faults)
    return run


if __name__ == "__main__":
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it reports every retry
    seed = int(sys.argv[1]) if sys.argv[1:] else 0
    folder = Path(tempfile.mkdtemp())  # kept after a failure, with the workers' logs
    with Broker(folder) as broker, ThreadPoolExecutor() as threads:
        embedded = threads.submit(survive, folder / "embedded", None, 14, seed)
        kafka = survive(folder / "workers", broker, 8, seed)
        runs = {"Embedded": embedded.result(), "Two Kafka workers": kafka}
    shutil.rmtree(folder)
    print("| Mode | Faults survived | Receipts checked | Kinds of fault |\n|---|--:|--:|---|")
    for mode, run in runs.items():
        kinds = ", ".join(sorted(run.survived))
        print(f"| {mode} | {run.survived.total()} | {run.script.receipts.total():,} | {kinds} |")
