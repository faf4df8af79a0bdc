"""Measures each model's steady-state error, off the path of its events."""

import asyncio
import time
from functools import partial

from unlearnd.streams.hosting import HostedModel

_PERIOD = 1.0
_SHARE_OF_TIME = 0.02  # it takes a full solve, during which the model's steps queue


async def gauge_error(hosted: HostedModel) -> None:
    model, measured = hosted.model, None
    while learner := model.learner:
        await asyncio.sleep(_PERIOD)
        async with hosted.turn:
            release = model.comparable_release
            if release is None:
                hosted.meter.steady_state_error = None
                continue
            steps = sum(histogram.count for histogram in hosted.meter.update_seconds.values())
            state = (release.version, steps + model.step.ops.total())
            if state == measured:
                continue
            started = time.perf_counter()
            error = await hosted.catch_up(partial(learner.excess_loss, release))
            hosted.meter.steady_state_error, measured = error, state
        await asyncio.sleep((time.perf_counter() - started) / _SHARE_OF_TIME)
