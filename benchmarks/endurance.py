"""A million alternating adds and deletes through the embedded service: does anything grow?

Needs Linux and the data sets under $UNLEARND_DATA. Exits with 1 if the last tenth is not within
20% of the second.
"""

import asyncio
import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from prometheus_client import ProcessCollector
from tables import header, row

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import adult
from support.service import Deployment, serving_here

EVENTS, POOL, BATCH = 1_000_000, 10_000, 250


def resident_megabytes():
    families = {family.name: family for family in ProcessCollector(registry=None).collect()}
    return families["process_resident_memory_bytes"].samples[0].value / 1e6


def churn(rows):
    """Half of a fixed pool is in the model; each turn one id goes, and one is readmitted."""
    generator = random.Random(0)
    held, out = list(range(POOL // 2)), list(range(POOL // 2, POOL))

    def add(id):
        return {"op": "add", "model": "income", "id": id, "record": rows[id], "readmit": True}

    yield from map(add, held)
    while True:
        i, j = generator.randrange(len(held)), generator.randrange(len(out))
        held[i], out[j] = out[j], held[i]
        yield add(held[i])
        yield {"op": "delete", "model": "income", "id": out[j]}


async def tenths(home):
    events = (json.dumps(event).encode() for event in churn(adult.records()))
    section = adult.section(settings='publish_every = "0s"')
    async with serving_here(Deployment(home, section, top='erase_within = "10s"')) as (service, _):
        hosted = service.agents.models["income"]

        async def send(count):
            batch = [next(events) for _ in range(count)]
            started = time.perf_counter()
            ack = await service.accept(batch)
            assert not ack.rejected
            latest = service.catalog.latest
            while not latest or latest["income"].output.position < ack.positions["income"]:
                await asyncio.sleep(0.001)
            return time.perf_counter() - started

        await send(POOL // 2)
        for _ in range(10):
            seconds, errors = 0.0, []
            for _ in range(EVENTS // 10 // BATCH):
                seconds += await send(BATCH)
                await hosted.until_idle()
                errors.append(hosted.model.learner.excess_loss(hosted.model.ledger.latest))
            yield resident_megabytes(), seconds / (EVENTS / 10) * 1e6, statistics.mean(errors)
        assert (await service.status()).models[0].receipts == EVENTS // 2


async def main(home):
    figures = [tenth async for tenth in tenths(home)]
    names = ("Resident memory, MB", "Time per event, µs", "Steady-state error")
    header("", "Second tenth", "Last tenth", "Ratio")
    for name, second, last in zip(names, figures[1], figures[-1], strict=True):
        row(name, f"{second:.3g}", f"{last:.3g}", f"{last / second:.2f}")
    return all(
        0.8 <= last / second <= 1.2 for second, last in zip(figures[1], figures[-1], strict=True)
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not asyncio.run(main(Path(folder))))
