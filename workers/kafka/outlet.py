"""The topic that `unlearnd score` writes to."""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import astuple
from functools import partial
from itertools import islice
from typing import Any

from aiokafka import errors

from unlearnd.client.errors import Unreachable
from unlearnd.client.kafka.cluster import TIMEOUT, Cluster, persist, reaching_kafka
from unlearnd.schemas.errors import ConfigError
from unlearnd.workers.kafka.retry import DENIED
from unlearnd.workers.scored import error_about

_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
_INVALID = (errors.CorruptRecordException, errors.UnknownError)  # aiokafka lacks INVALID_RECORD


async def check_topics(cluster: Cluster, source: str, target: str) -> None:
    if source == target:
        raise ConfigError("--from and --to must differ, or each answer would be scored again")
    for topic in {source, target} & set(astuple(cluster.topics)):
        raise ConfigError(f"{topic} is one of the service's topics; name one of your own")
    with reaching_kafka():
        async with cluster.admin() as admin:
            found = await persist(lambda: admin.describe_topics([source, target]))
    if absent := [topic["topic"] for topic in found if topic["error_code"]]:
        raise ConfigError(
            f"cannot see the topic {absent[0]!r}; check its name and your ACLs, or create it"
        )


class Outlet:
    """After any failure it connects anew, since the broker refuses a producer that left a hole."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster = cluster
        self._topic = topic
        self._connection = AsyncExitStack()
        self._producer: Any = None

    async def send(self, messages: Sequence[Any], values: Sequence[bytes | None]) -> None:
        """Write each value under its message's key and headers, and wait for every replica."""
        pairs = zip(messages, values, strict=True)
        # A tombstone with no key deletes nothing, and aiokafka refuses it.
        waiting = deque((m, m.headers, v) for m, v in pairs if (m.key, v) != (None, None))
        at_once = len(waiting)
        while waiting:
            try:
                await self._deliver(waiting, at_once)
                at_once = min(2 * at_once, len(waiting))
            except _TOO_LARGE:  # the broker refuses a whole batch, so close in on the cause
                if at_once == 1:
                    waiting[0] = self._stand_in(*waiting[0])
                at_once = max(1, at_once // 2)
            except DENIED:
                raise ConfigError(f"Kafka denies writing to {self._topic}; ask for Write") from None
            except _INVALID as error:
                raise ConfigError(
                    f"{self._topic} refuses a record ({type(error).__name__}); if that topic is "
                    "compacted, every record needs a key"
                ) from None
            except (errors.KafkaError, TimeoutError) as error:
                cause = type(error).__name__
                raise Unreachable(f"Kafka did not acknowledge the answers ({cause})") from None

    async def aclose(self) -> None:
        self._producer = None
        await self._connection.pop_all().aclose()

    async def _deliver(self, waiting: deque[Any], count: int) -> None:
        """Those that are acknowledged leave the queue, up to the first that is not."""
        if self._producer is None:
            self._producer = await self._connection.enter_async_context(self._cluster.producer())
        send, deliveries = partial(self._producer.send, self._topic), []
        try:
            async with asyncio.timeout(TIMEOUT):
                for message, headers, value in list(islice(waiting, count)):
                    try:
                        deliveries.append(await send(value, message.key, headers=list(headers)))
                    except errors.MessageSizeTooLargeError:
                        if not deliveries:  # or those before it go first, and need no second try
                            raise
                        break
                outcomes = await asyncio.gather(*deliveries, return_exceptions=True)
            for outcome in outcomes:
                if isinstance(outcome, BaseException):
                    raise outcome
                waiting.popleft()
        except (errors.KafkaError, TimeoutError):
            await self.aclose()
            raise

    def _stand_in(self, message: Any, headers: Any, value: bytes | None) -> tuple[Any, ...]:
        error = None if value is None else error_about(message, f"is too large for {self._topic}")
        if value == error and not headers:
            raise ConfigError(f"a key is too large for {self._topic}; raise its max.message.bytes")
        return message, (), error
