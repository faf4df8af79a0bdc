"""Each kind of fault once. `benchmarks/faults.py` is the long version."""

import random

import pytest

from support.broker import Broker
from support.faults import FaultRun, faults_of
from support.needs import program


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
    program("java")
    program("mvn")
    with Broker(tmp_path) as broker:  # its own, since it gets killed
        survive(tmp_path / "workers", broker)
