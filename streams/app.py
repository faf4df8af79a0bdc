"""The Faust app: two agents and their channels.

    source ─▶ events channel ─▶ unlearner ─▶ wake-ups channel ─▶ publisher

A source is HTTP or a Kafka partition. It hosts a shard here, and submits batches to it.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

import faust
import mode

from unlearnd.engine.journal import Journal
from unlearnd.engine.shard import Applied, Message, Shard
from unlearnd.streams.eraser import erase_on_time
from unlearnd.streams.gauging import gauge
from unlearnd.streams.hosting import HostedModel, HostedShard, Watchdog
from unlearnd.streams.publisher import publish_when_due
from unlearnd.streams.unlearner import Batch, start_stepping, unlearn

MAX_BACKLOG = 50_000  # changes and requests queued behind a busy learner, before input waits


class Agents:
    def __init__(self, name: str) -> None:
        self.shards: dict[int, HostedShard] = {}
        self.models: dict[str, HostedModel] = {}
        self.watchdog = Watchdog()
        self.app = faust.App(
            name,
            loop=asyncio.get_running_loop(),
            env={},  # or APP_VERSION, WEB_PORT and the like would override its settings
            web_enabled=False,  # Faust's routes would serve state with no authentication
            agent_supervisor=mode.CrashingSupervisor,  # a restarted agent would skip events
        )
        self._events = self.app.channel()
        self._wakeups = self.app.channel()

        @self.app.agent(self._events, name="unlearner")
        async def unlearner(stream: faust.StreamT[Any]) -> None:
            async for batch in stream:
                await unlearn(batch, self._wake)

        @self.app.agent(self._wakeups, name="publisher")
        async def publisher(stream: faust.StreamT[Any]) -> None:
            async for name in stream:
                self.watchdog.end(name)
                if name in self.models:
                    publish_when_due(self.models[name], self._wake)

    async def __aenter__(self) -> Self:
        self.app.finalize()
        self.app.flow_control.resume()
        for agent in self.app.agents.values():
            await agent.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        for agent in self.app.agents.values():
            if not agent.crashed:  # Faust would wait for it for ever
                await agent.stop()

    @asynccontextmanager
    async def host(self, shard: Shard, journal: Journal) -> AsyncIterator[HostedShard]:
        """Run a restored shard. On leaving, its records and secret state are let go."""
        host = self.shards[shard.partition] = HostedShard(shard, journal, self.watchdog)
        self.models |= host.models
        try:
            await host.flush()
            host.spawn(erase_on_time(host))
            for name, hosted in host.models.items():
                start_stepping(hosted)
                host.spawn(gauge(hosted))
                await self._wake(name)
            yield host
        finally:
            try:
                with suppress(Exception):  # a commit under way should end, not hang half done
                    await asyncio.wait_for(host.flush(), 3)
            finally:
                del self.shards[shard.partition]
                for name in host.models:
                    del self.models[name]
                await host.close()

    async def submit(self, host: HostedShard, messages: Sequence[Message]) -> Applied:
        """Return once the messages are applied and durable, or raise what ended the shard."""
        batch = Batch(host, messages)
        async with host.intake:
            for hosted in host.models.values():
                if hosted.backlog > MAX_BACKLOG:
                    async with hosted.turn:
                        pass
            await self._events.put(batch)  # type: ignore[arg-type]
        with self.watchdog.watching():
            outcomes: list[asyncio.Future[Any]] = [batch.durable, host.failure]
            await asyncio.wait(outcomes, return_when=asyncio.FIRST_COMPLETED)
        if not batch.durable.done():
            raise host.failure.result()
        return batch.durable.result()

    async def _wake(self, name: str) -> None:
        if self.watchdog.begin(name):
            await self._wakeups.put(name)  # type: ignore[arg-type]
