"""Watches the brokers that hold our records. Each erases its own copy, and only while it runs."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.protocol.metadata import MetadataRequest

from unlearnd.client.kafka.cluster import Cluster
from unlearnd.client.kafka.compat import network_of
from unlearnd.schemas.status import Obstacle
from unlearnd.workers.kafka.settings import Delays

log = logging.getLogger("unlearnd")

_PROMPT = 0.25  # seconds for an answer; a broker that takes longer may have been paused
_BLIND = 10.0  # a broker could restart unseen in a gap this long between two looks
_UNKNOWN = Obstacle(cause="replica", reason="no broker says where our topics are")


class Replicas:
    def __init__(self, cluster: Cluster, delays: Delays) -> None:
        self.brokers: dict[TopicPartition, list[int]] = {}  # of the topics that erasure covers
        self.obstacles: list[Obstacle] = []
        self.period = min(delays.heartbeat, 2.0)
        self._cluster = cluster
        self._topics = [cluster.topics.events, cluster.topics.journal, cluster.topics.models]
        # A broker that has just started lets this much more time pass before it removes a segment.
        self._warm_up = max(delays.first_retention_check - delays.retention_check, 0)
        self._warm_at = 0.0
        self._looked: asyncio.Future[float | None] = asyncio.Future()

    def partitions(self, topic: str) -> list[TopicPartition]:
        return sorted(tp for tp in self.brokers if tp.topic == topic)

    async def await_in_sync(self) -> None:
        """Wait until a look that begins after this call finds every replica in sync."""
        await self._next_look()
        while await self._next_look() is None:
            pass

    async def run_for(self, seconds: float) -> bool:
        """Watch every replica run, in sync, for so long. False, at once, if one does not."""
        await self._next_look()
        seen = 0.0
        while seen < seconds + self.period:  # a pause can hide between two looks
            if (running := await self._next_look()) is None:
                return False
            seen += running
        return True

    async def await_running_for(self, seconds: float) -> None:
        while not await self.run_for(seconds):
            pass

    async def run(self) -> None:
        self._warm_at = time.monotonic() + self._warm_up
        async with self._cluster.admin() as admin:
            self._announce(None)
            ended = time.monotonic()
            while True:
                started = time.monotonic()
                self._report(await self._look(network_of(admin)))
                before, ended = ended, time.monotonic()
                if self.obstacles or ended - before > _BLIND:
                    self._warm_at = ended + self._warm_up
                    self._announce(None)
                else:
                    watched = min(started - before, self.period) + min(ended - started, _PROMPT)
                    self._announce(watched if before >= self._warm_at else 0.0)
                await asyncio.sleep(self.period)

    async def _next_look(self) -> float | None:
        """For how many more seconds all was well, or None if it is not."""
        return await asyncio.shield(self._looked)

    def _announce(self, running: float | None) -> None:
        self._looked.set_result(running)
        self._looked = asyncio.Future()

    async def _look(self, network: Any) -> list[Obstacle]:
        """Ask every broker, since the others take a while to notice that one has hung."""
        listed = {broker.nodeId for broker in network.cluster.brokers()}
        asked = sorted(listed.intersection(self._holders()) or listed)
        answers = await asyncio.gather(*(self._ask(network, node) for node in asked))
        heard = {node: answer for node, answer in zip(asked, answers, strict=True) if answer}
        if not heard:
            await network.force_metadata_update()
        lagging: set[int] = set()
        for answer in heard.values():
            network.cluster.update_metadata(answer)
            self._cluster.learn(answer.brokers)
            for error, topic, _, partitions in answer.topics:
                if error:
                    return [_UNKNOWN]
                for _, partition, _, replicas, in_sync, *_ in partitions:
                    self.brokers[TopicPartition(topic, partition)] = replicas
                    lagging |= set(replicas) - set(in_sync)
        troubles = dict.fromkeys(lagging, "is not in sync")
        troubles |= dict.fromkeys(set(self._holders()) - heard.keys(), "does not answer")
        return [
            Obstacle(cause="replica", broker=node, reason=f"broker {node} {trouble}")
            for node, trouble in sorted(troubles.items())
        ] or ([] if heard else [_UNKNOWN])

    def _holders(self) -> Iterator[int]:
        return (node for nodes in self.brokers.values() for node in nodes)

    async def _ask(self, network: Any, node: int) -> Any:
        for _ in range(2):  # a broker also closes a connection whose login has expired
            with suppress(KafkaError):
                return await network.send(node, MetadataRequest(self._topics))
        return None

    def _report(self, obstacles: list[Obstacle]) -> None:
        for obstacle in obstacles:
            if obstacle not in self.obstacles:
                log.warning("erasure has to wait: %s", obstacle.reason)
        if self.obstacles and not obstacles:
            log.info("every replica is in sync again")
        self.obstacles = obstacles
