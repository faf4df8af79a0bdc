"""Each kind of fault once. `benchmarks/faults.py` is the long version."""

import random

import pytest

from support.broker import QUICK, QUICK_FAILOVER, Broker
from support.faults import FaultRun, faults_of
from support.needs import java


def survive(home, broker):
    faults = faults_of(kafka=broker is not None)
    random.Random(0).shuffle(faults)
    run = FaultRun(home, broker, seed=0)
    run.run(faults)
    assert run.survived.total() == len(faults)


def test_the_embedded_service_loses_nothing(tmp_path):
    survive(tmp_path, None)


@pytest.mark.timeout(900)
def test_kafka_workers_lose_nothing(tmp_path):
    java()
    with Broker(tmp_path, settings=QUICK | QUICK_FAILOVER) as broker:  # its own, to be killed
        survive(tmp_path / "workers", broker)
