"""The stateful agent: applies events, commits them, and runs each model's unlearning step."""

import asyncio
from collections.abc import AsyncIterable, Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from unlearnd.engine.shard import Applied, Message
from unlearnd.streams.hosting import HostedModel, HostedShard

Wake = Callable[[str], Awaitable[None]]


@dataclass(frozen=True, repr=False)  # a repr would put record values into Faust's logs
class Batch:
    host: HostedShard
    messages: Sequence[Message]
    durable: asyncio.Future[Applied] = field(default_factory=asyncio.Future)


async def unlearn(batches: AsyncIterable[Batch], wake_publisher: Wake) -> None:
    """Nothing here waits for a journal or a solver, so no shard or model holds up another."""
    async for batch in batches:
        host = batch.host
        if host.failure.done():
            continue
        try:
            applied = host.shard.apply(batch.messages)
        except Exception as error:
            host.fail(error)
            continue
        host.spawn(_acknowledge(batch, applied))
        for name in applied.models:
            start_stepping(host.models[name])
            await wake_publisher(name)


def start_stepping(hosted: HostedModel) -> None:
    if hosted.stepping is None or hosted.stepping.done():
        hosted.stepping = hosted.host.spawn(_step(hosted))


async def _acknowledge(batch: Batch, applied: Applied) -> None:
    await batch.host.flush()
    batch.durable.set_result(applied)


async def _step(hosted: HostedModel) -> None:
    """Events that arrive during a slow step queue up, and share the next one."""
    while hosted.model.step.changes:
        async with hosted.turn:
            await hosted.catch_up(lambda: None)
