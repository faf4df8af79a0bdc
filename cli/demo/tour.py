"""Loads a sample into a running service, deletes some of it, and measures what happened."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean, median

import msgspec
import numpy as np

from unlearnd.cli.demo.samples import Sample
from unlearnd.cli.demo.traffic import load
from unlearnd.client import AsyncClient, Row
from unlearnd.client.proof import Verdict, authenticate, judge
from unlearnd.learning.convex.arrays import Array
from unlearnd.learning.convex.learner import ConvexLearner
from unlearnd.schemas.events import Delete
from unlearnd.schemas.outputs import Release
from unlearnd.streams.hosting import HostedModel

ERASE_WITHIN = "16s"
_DELETIONS = 500
_RETRAININGS = 3


@dataclass(frozen=True)
class Findings:
    load_seconds: float
    deleted: int
    deletion_seconds: float
    retrain_seconds: float
    tolerance: float
    distance: float  # of the secret parameters from the retrained ones
    distance_before: float  # the same, for the parameters from before the deletions
    release: Release
    # Mean errors on the held-out rows: mistakes, or absolute error in the label's units.
    error: float
    retrained_error: float
    guessing_error: float
    verdict: Verdict


async def tour(
    sample: Sample, client: AsyncClient, hosted: HostedModel, progress: Callable[[str], None]
) -> Findings:
    progress("Warming up; the first run compiles the solver")
    await asyncio.to_thread(_rehearse, sample)

    progress(f"Loading {len(sample.rows):,} {sample.description}")
    started = time.perf_counter()
    await load(client, sample.model, sample.rows)
    load_seconds = time.perf_counter() - started
    before = await _secret(hosted)

    progress("Deleting records, one at a time")
    deleted = await _delete(sample, client, hosted)
    after = await _secret(hosted)
    await client.publish(sample.model)
    release = (await client.latest(sample.model)).release
    live = (await client.status()).models[0].live
    assert live is not None
    assert live.deletion_seconds is not None

    progress("Waiting for the statement of erasure")
    verdict = await _proof(client, _ticket(deleted))

    progress("Retraining from scratch, to compare")
    remaining = sample.rows[deleted:]
    retrained, retrain_seconds = await asyncio.to_thread(_retrain, sample, remaining)
    optimum = retrained.model.secret()
    noiseless = msgspec.structs.replace(release, coefficients=optimum.tolist())
    held_out = [retrained.encode(row.record) for row in sample.spare]
    return Findings(
        load_seconds=load_seconds,
        deleted=deleted,
        deletion_seconds=live.deletion_seconds,
        retrain_seconds=retrain_seconds,
        tolerance=live.tolerance,
        distance=float(np.linalg.norm(after - optimum)),
        distance_before=float(np.linalg.norm(before - optimum)),
        release=release,
        error=retrained.prediction_error(release, held_out) / len(held_out),
        retrained_error=retrained.prediction_error(noiseless, held_out) / len(held_out),
        guessing_error=_guessing_error(sample, remaining),
        verdict=verdict,
    )


def _rehearse(sample: Sample) -> None:
    """Unlearn on the side, so that compiling is not timed as if it were a deletion's work."""
    learner = ConvexLearner(sample.config)
    examples = {b"%d" % i: learner.encode(row.record) for i, row in enumerate(sample.rows[:300])}
    learner.apply(examples)
    for id in list(examples)[: len(examples) // 3]:
        learner.apply({id: None})


async def _delete(sample: Sample, client: AsyncClient, hosted: HostedModel) -> int:
    """Delete the first rows, and return how many.

    Each waits for the last one's certificate, so that no two share a solve. They stop before
    erasure starts, since its clean retraining would make the comparison trivial.
    """
    deadline = time.monotonic() + 0.75 * hosted.host.shard.settings.erase_within / 4
    for count, row in enumerate(sample.rows[: min(_DELETIONS, len(sample.rows) // 10)], 1):
        await client.send([Delete(model=sample.model, id=str(row.id), request=_ticket(count))])
        await hosted.until_idle()
        if time.monotonic() > deadline:
            break
    return count


def _ticket(number: int) -> str:
    return f"ticket-{number}"


async def _secret(hosted: HostedModel) -> Array:
    """No route serves these. The demo can look only because the service runs inside it."""
    learner = hosted.model.learner
    assert isinstance(learner, ConvexLearner)
    await hosted.until_idle()
    return learner.model.secret()


async def _proof(client: AsyncClient, request: str) -> Verdict:
    """What `unlearnd verify` says of a request, once it is erased or overdue."""
    keys = await client.keys()
    while True:
        documents = await client.receipts(request=request)
        [verdict] = judge(authenticate(documents, keys), time.time())
        if verdict.state != "unlearned":
            return verdict
        await asyncio.sleep(0.1)


def _retrain(sample: Sample, rows: list[Row]) -> tuple[ConvexLearner, float]:
    """A learner that never saw the deleted rows, and its best time to train from zero."""
    learner = ConvexLearner(sample.config)
    learner.apply({str(row.id).encode(): learner.encode(row.record) for row in rows})
    times = []
    for _ in range(_RETRAININGS):
        started = time.perf_counter()
        learner.retrain()
        times.append(time.perf_counter() - started)
    return learner, min(times)


def _guessing_error(sample: Sample, rows: list[Row]) -> float:
    """The error of always giving the commonest class, or the median."""
    label = sample.config.label
    seen, wanted = ([row.record[label.column] for row in part] for part in (rows, sample.spare))
    if label.range:
        seen, wanted = (np.clip(values, *label.range).tolist() for values in (seen, wanted))
        middle = median(seen)
        return fmean(abs(value - middle) for value in wanted)
    [(commonest, _)] = Counter(seen).most_common(1)
    return fmean(value != commonest for value in wanted)
