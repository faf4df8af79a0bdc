"""Measures what takes a full solve, off the path of a model's events."""

import asyncio
import time
from functools import partial

from unlearnd.streams.hosting import HostedModel

_PERIOD = 1.0
_SHARE_OF_TIME = 0.02  # the model's steps queue during a solve


async def gauge(hosted: HostedModel) -> None:
    """The steady-state error after each change, and the cost of a retraining after a load."""
    model, measured, timed_size = hosted.model, None, len(hosted.model.dataset)
    while model.learner:
        await asyncio.sleep(_PERIOD)
        async with hosted.turn:  # so that a slow step does not count as our time
            started = time.perf_counter()
        steps = sum(histogram.count for histogram in hosted.meter.update_seconds.values())
        state = (model.releases.ledger.version, steps + model.step.ops.total())
        if state != measured:
            measured = state
            await _measure_error(hosted)
        elif len(model.dataset) > 2 * timed_size and not model.releases.debts.oldest:
            timed_size = len(model.dataset)  # after a deletion, erasure will time one
            await hosted.retrain()
        await asyncio.sleep((time.perf_counter() - started) / _SHARE_OF_TIME)


async def _measure_error(hosted: HostedModel) -> None:
    async with hosted.turn:
        learner, release, error = hosted.model.learner, hosted.model.comparable_release, None
        if learner and release:
            error = await hosted.catch_up(partial(learner.excess_loss, release))
        hosted.meter.steady_state_error = error
