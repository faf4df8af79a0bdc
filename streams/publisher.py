"""The publisher agent: noises certified models, and commits each with its receipts.

A wake-up carries only a model's name. What is owed comes from the ledger, so a lost one costs
nothing: every model is woken when its shard starts.
"""

import asyncio
import logging
import time

from unlearnd.engine.journal import Encoded
from unlearnd.schemas.outputs import Withdrawal
from unlearnd.streams.hosting import HostedModel
from unlearnd.streams.unlearner import Wake

log = logging.getLogger("unlearnd")


def publish_when_due(hosted: HostedModel, wake: Wake) -> None:
    if hosted.overdue_since:  # a version is on its way, and will wake us when it is out
        return
    if hosted.alarm:
        hosted.alarm.cancel()
    hosted.model.releases.follow_clock(time.time())
    if (due := hosted.model.releases.due_at()) is None:
        return
    if (delay := due - time.time()) > 0:
        hosted.alarm = hosted.host.spawn(_wake_after(delay, hosted.model.name, wake))
    else:
        hosted.overdue_since = time.time()
        hosted.host.spawn(_release(hosted, wake))


async def _wake_after(delay: float, name: str, wake: Wake) -> None:
    await asyncio.sleep(delay)
    await wake(name)


async def _release(hosted: HostedModel, wake: Wake) -> None:
    model, host = hosted.model, hosted.host
    async with hosted.turn:
        draft = host.shard.draft(model, time.time())

        def render() -> list[Encoded]:
            started = time.perf_counter()
            outputs = draft.render(model.learner)
            hosted.meter.release_seconds.observe(time.perf_counter() - started)
            return outputs

        outputs = await hosted.catch_up(render)
        model.releases.finish(outputs, time.time())
    await host.flush()

    if isinstance(version := outputs[0].output, Withdrawal):
        log.warning("%s: version %d is withdrawn (%s)", model.name, draft.version, version.reason)
    else:
        hosted.meter.releases += 1
        log.debug("%s: released version %d", model.name, draft.version)
    hosted.overdue_since = None
    await wake(model.name)
