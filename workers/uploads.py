"""Receives request bodies in bounded memory, so that no sender can keep another waiting."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TypeVar

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from unlearnd.schemas.events import MAX_EVENT_BYTES
from unlearnd.workers.compression import unpack
from unlearnd.workers.guards import Refusal, too_large

T = TypeVar("T")
SMALL_BODY = 64 << 10  # no more than a connection's own buffers, so it needs no place
_MEDIUM_BODY = 2 << 20  # holds any batch of our client's
_WITH_A_PLACE = 512 << 10  # bytes to read at a time; fewer would keep pausing the connection
_MOST_WAITING = 200  # each keeps its connection's buffers full
_UPLOAD_SECONDS = 60
_TICK = 0.25


class _Places:
    """A semaphore whose waiters cannot be held up by a queue of stalled senders."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: deque[asyncio.Future[bool]] = deque()

    @property
    def has_waiters(self) -> bool:
        return bool(self._waiting)

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        if self._free:
            self._free -= 1
        else:
            await self._wait()
        abandoned = False
        try:
            yield
        except _TooSlow:
            abandoned = True
            raise
        finally:
            # Those that queued with a stalled sender may be stalled too, so the newest goes next.
            self._hand_on(to_newest=abandoned)

    async def _wait(self) -> None:
        turn: asyncio.Future[bool] = asyncio.Future()
        self._waiting.append(turn)
        if len(self._waiting) > _MOST_WAITING:
            self._waiting.popleft().set_result(False)
        try:
            admitted = await asyncio.shield(turn)
        except asyncio.CancelledError:
            if not turn.done():
                self._waiting.remove(turn)
            elif turn.result():
                self._hand_on(to_newest=False)
            raise
        if not admitted:
            raise Refusal(503, "too many large bodies are waiting; send this one again")

    def _hand_on(self, *, to_newest: bool) -> None:
        if self._waiting:
            (self._waiting.pop() if to_newest else self._waiting.popleft()).set_result(True)
        else:
            self._free += 1


class _TooSlow(Refusal):
    def __init__(self, cause: str) -> None:
        super().__init__(408, f"{cause}, and none of it was applied; send it again, in parts")


class _Upload:
    """Only the time spent waiting for the sender counts against it."""

    def __init__(self, request: web.Request, limit: int) -> None:
        self.body = bytearray()
        self._content = request.content
        self._limit = limit
        self._waited = 0.0

    @property
    def complete(self) -> bool:
        return self._content.at_eof()

    async def read_part(self, places: _Places | None = None) -> None:
        """Read a small body's worth or more, or to the end. Others wait a second for it at most."""
        goal, deadline = len(self.body) + SMALL_BODY, self._waited + 1
        while len(self.body) < goal and not self.complete:
            if self._waited > _UPLOAD_SECONDS:
                raise _TooSlow(f"the body took over {_UPLOAD_SECONDS} s to arrive")
            if self._waited > deadline and places and places.has_waiters:
                raise _TooSlow("the body stalled while others were waiting")
            self.body += await self._next_bytes(_WITH_A_PLACE if places else goal - len(self.body))
            if len(self.body) > self._limit:
                raise too_large(self._limit)

    async def _next_bytes(self, most: int) -> bytes:
        started = time.monotonic()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_TICK):
                    return await self._content.read(most)
            return b""
        except (web.RequestPayloadError, HttpProcessingError):
            raise Refusal(400, "the body's chunks are malformed or cut short") from None
        finally:
            self._waited += min(time.monotonic() - started, _TICK)  # any more was our own pause


class Uploads:
    """A body that outgrows a small one needs a place, and keeps it until it is answered."""

    def __init__(self) -> None:
        self._medium = _Places(16)
        self._large = _Places(4)

    @asynccontextmanager
    async def receive(self, request: web.Request, limit: int) -> AsyncIterator[bytes]:
        """Yields the body as it was sent, which may be compressed."""
        if (length := request.content_length or limit) > limit:
            raise too_large(limit)
        upload = _Upload(request, limit)
        async with AsyncExitStack() as stack:
            stack.callback(upload.body.clear)  # an error's traceback would keep it
            await upload.read_part()
            if not upload.complete:
                places = self._medium if length <= _MEDIUM_BODY else self._large
                await stack.enter_async_context(places.take())
                while not upload.complete:
                    await upload.read_part(places)
            body = bytes(upload.body)
            upload.body.clear()
            yield body

    async def question(self, request: web.Request, shape: type[T], name: str) -> T:
        """A small body of JSON. `name` says what it should be."""
        async with self.receive(request, MAX_EVENT_BYTES) as body:
            try:
                return msgspec.json.decode(unpack(request, body, MAX_EVENT_BYTES), type=shape)
            except (msgspec.DecodeError, ValueError, RecursionError) as error:
                raise Refusal(400, f"not {name}: {error!s:.200}") from None
