"""Our connections to a broker. They notice when it hangs, and never have it create a topic.

A hung broker still accepts connections, so only a timeout reveals it. One long enough for a busy
broker would stall every model, so a slow answer has us ask the broker something trivial on a new
connection instead. Like `compat.py`, this reaches into aiokafka 0.14.
"""

import asyncio
import time
from collections.abc import Awaitable
from typing import Any

from aiokafka.conn import AIOKafkaConnection, CloseReason, collect_hosts
from aiokafka.errors import KafkaError
from aiokafka.protocol.metadata import MetadataRequest

_SLOW = 2.0  # seconds until a broker that has not answered is probed
_GREETING = 4.0  # for a connection and its first answer
_BRIEF_GREETING = 0.5  # for a broker that was silent lately, so that it delays nothing else
_LATELY = 30.0

_silent_until: dict[tuple[str, int], float] = {}


def forget_silence(addresses: list[str]) -> bool:
    """Give these brokers the full time again. False means that none of them was silent."""
    marks = [_silent_until.pop((host, port), 0) for host, port, _ in collect_hosts(addresses)]
    return any(marks)


class Connection(AIOKafkaConnection):  # type: ignore[misc]
    _request_timeout: float

    async def connect(self) -> Any:
        suspect = time.monotonic() < _silent_until.get((self.host, self.port), 0)
        self._usual_timeout = self._request_timeout
        self._request_timeout = _BRIEF_GREETING if suspect else _GREETING
        try:
            return await super().connect()
        except TimeoutError:
            if not suspect:
                _silent_until[self.host, self.port] = time.monotonic() + _LATELY
            raise

    async def _do_version_lookup(self) -> None:
        """The last step of the greeting. Authentication follows, and may take longer."""
        await super()._do_version_lookup()
        _silent_until.pop((self.host, self.port), None)
        self._request_timeout = self._usual_timeout

    def send(self, request: Any, expect_response: bool = True) -> Awaitable[Any]:
        if isinstance(request, MetadataRequest):  # by default, it creates the topics that it names
            request._allow_auto_topic_creation = False
        answer: Awaitable[Any] = super().send(request, expect_response)
        return self._watch(answer) if self._versions else answer

    async def _watch(self, answer: Awaitable[Any]) -> Any:
        probing: list[asyncio.Task[None]] = []  # most requests end before they need the task
        alarm = self._loop.call_later(
            _SLOW, lambda: probing.append(asyncio.create_task(self._close_if_hung()))
        )
        try:
            return await answer
        finally:
            alarm.cancel()
            for task in probing:
                task.cancel()

    async def _close_if_hung(self) -> None:
        """Closing fails the requests that wait, and has the client look for new leaders."""
        while await self._greets():
            await asyncio.sleep(_SLOW)
        self.close(CloseReason.CONNECTION_TIMEOUT)

    async def _greets(self) -> bool:
        probe = Connection(
            self.host,
            self.port,
            client_id=self._client_id,
            ssl_context=self._ssl_context,
            security_protocol=self._security_protocol.removeprefix("SASL_"),
        )
        try:
            await probe.connect()
        except (KafkaError, OSError):
            return False
        probe.close()
        return True
