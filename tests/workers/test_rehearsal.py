"""A worker is ready only once no learner has anything left to compile."""

import asyncio
import gc
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

from numba.core.dispatcher import Dispatcher

from support import houses
from support.embedded import started, until
from support.releases import release_of
from support.service import small_models
from unlearnd.engine.rehearsal import rehearse
from unlearnd.learning.families import build_learner
from unlearnd.workers import server


def compiled():
    loops = [found for found in gc.get_objects() if issubclass(type(found), Dispatcher)]
    return {f"{loop.__name__}{types}" for loop in loops for types in loop.signatures}


def use(config, records):
    learner = build_learner(config)
    added = {b"%d" % id: learner.encode(record) for id, record in enumerate(records)}
    ids = list(added)
    singles = [{id: None} for id in ids[:50]]
    for changes in (added, *singles, dict.fromkeys(ids[50:300]), {ids[0]: added[ids[0]]}):
        learner.apply(changes)
    release = release_of(config, learner)
    learner.prediction_error(release, list(added.values()))
    learner.excess_loss(release)
    learner.train_throwaway()
    learner.retrain()


def compiled_by_a_rehearsal_and_after_it():
    shapes = [("", 4), ("", 17), ("", 140), (houses.CROSSES, 4), (houses.CROSSES, 17)]
    configs = [houses.config(loss, *shape) for loss in houses.LABELS for shape in shapes]
    rehearse(configs)
    before, records = compiled(), houses.records(1000)
    for config in configs:
        use(config, records)
    use(configs[0], records * 20)  # so many are solved on a sample first
    return sorted(before), sorted(compiled() - before)


def test_real_models_compile_nothing_after_it():
    """In a process of its own, since other tests have compiled loops in this one."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    output = subprocess.check_output([sys.executable, "-P", __file__], env=environment)
    rehearsed, later = json.loads(output)
    assert rehearsed
    assert later == []


async def test_the_service_is_not_ready_until_it_ends(deploy, monkeypatch):
    may_end = threading.Event()
    monkeypatch.setattr(server, "rehearse", lambda configs: may_end.wait(60))
    start = started(deploy(small_models("m")))
    async with server.serving(start, "127.0.0.1", 0, None) as (service, _):
        ready_at_first = service.ready()
        may_end.set()
        async with asyncio.timeout(30):
            while not service.ready():
                await asyncio.sleep(0.01)
    assert not ready_at_first


async def test_a_failure_is_logged_at_once_and_stops_nothing(deploy, monkeypatch, caplog):
    async def logged():
        return "compiling failed" in caplog.text and service.ready()

    monkeypatch.setattr(server, "rehearse", lambda configs: 1 / 0)
    start = started(deploy(small_models("m")))
    async with server.serving(start, "127.0.0.1", 0, None) as (service, _):
        await until(logged)


if __name__ == "__main__":
    print(json.dumps(compiled_by_a_rehearsal_and_after_it()))
