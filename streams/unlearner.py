"""The stateful agent: applies events, commits them, and runs each model's unlearning step."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from unlearnd.engine.shard import Applied, Message
from unlearnd.streams.clock import steady_clock
from unlearnd.streams.hosting import HostedModel, HostedShard

Wake = Callable[[str], Awaitable[None]]


class Batch:
    """Faust keeps the last value of a stream, so the agent takes the contents out."""

    def __init__(self, host: HostedShard, messages: Sequence[Message]) -> None:
        self.durable: asyncio.Future[Applied] = asyncio.Future()
        self._contents = [(host, messages)]

    def take(self) -> tuple[HostedShard, Sequence[Message]]:
        return self._contents.pop()


async def unlearn(batch: Batch, wake_publisher: Wake) -> None:
    """Nothing here waits for a journal or a solver, so no shard or model holds up another."""
    host, messages = batch.take()
    if host.failure.done():
        return
    try:
        applied = host.shard.apply(messages, steady_clock.now())
    except Exception as error:
        host.fail(error)
        return
    host.spawn(_acknowledge(host, batch, applied))
    for name in applied.models:
        start_stepping(host.models[name])
        await wake_publisher(name)


def start_stepping(hosted: HostedModel) -> None:
    if hosted.stepping is None or hosted.stepping.done():
        hosted.stepping = hosted.host.spawn(_step(hosted))


async def _acknowledge(host: HostedShard, batch: Batch, applied: Applied) -> None:
    await host.flush()
    batch.durable.set_result(applied)


async def _step(hosted: HostedModel) -> None:
    """Events that arrive during a slow step queue up, and share the next one."""
    while hosted.model.step.changes:
        async with hosted.turn:
            await hosted.catch_up(lambda: None)
