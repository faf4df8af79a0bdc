"""Over 200 faults under a stream of mixed events, in both modes. Needs Java and Maven.

Each run ends by holding the journal against a plain replay, and checks that every request has one
receipt, that versions only rise, and that none has two contents. Usage: faults.py [SEED]
"""

import random
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.broker import Broker
from support.faults import FaultRun, faults_of

ROUNDS = 10


def survive(home, broker, seed):
    faults = faults_of(kafka=broker is not None) * ROUNDS
    random.Random(seed).shuffle(faults)
    run = FaultRun(home, broker, seed)
    run.run(faults)
    return run


if __name__ == "__main__":
    seed = int(sys.argv[1]) if sys.argv[1:] else 0
    with tempfile.TemporaryDirectory() as folder:
        runs = {"Embedded": survive(Path(folder, "embedded"), None, seed)}
        with Broker(folder) as broker:
            runs["Two Kafka workers"] = survive(Path(folder, "workers"), broker, seed)
    print("| Mode | Faults survived | Receipts checked | Kinds of fault |\n|---|--:|--:|---|")
    for mode, run in runs.items():
        kinds = ", ".join(sorted(run.survived))
        print(f"| {mode} | {run.survived.total()} | {run.script.receipts.total():,} | {kinds} |")
