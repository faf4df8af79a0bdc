"""The blocking client: the asyncio one, on a loop in a thread of its own."""

import asyncio
import functools
import threading
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from unlearnd.client.api import AsyncClient
from unlearnd.client.encoding import Row, add_events, batches
from unlearnd.client.exchange import Readmission
from unlearnd.schemas.outputs import Rejection

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(method)
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._run(method(self._client, *args, **kwargs))

    return call


class Client:
    """It has the methods of `AsyncClient`. Use it with `with`, or `close` it."""

    def __init__(self, client: AsyncClient) -> None:
        self.url = client.url
        self._client = client
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        try:
            self._run(client.__aenter__())
        except BaseException:
            self._stop()
            raise

    add = _blocking(AsyncClient.add)
    delete = _blocking(AsyncClient.delete)
    delete_many = _blocking(AsyncClient.delete_many)
    forget = _blocking(AsyncClient.forget)
    forget_many = _blocking(AsyncClient.forget_many)
    drop = _blocking(AsyncClient.drop)
    erase = _blocking(AsyncClient.erase)
    publish = _blocking(AsyncClient.publish)
    send = _blocking(AsyncClient.send)
    latest = _blocking(AsyncClient.latest)
    latest_bytes = _blocking(AsyncClient.latest_bytes)
    follow = _blocking(AsyncClient.follow)
    receipts = _blocking(AsyncClient.receipts)
    verify = _blocking(AsyncClient.verify)
    status = _blocking(AsyncClient.status)
    keys = _blocking(AsyncClient.keys)
    describe = _blocking(AsyncClient.describe)

    def add_many(
        self, model: str, rows: Iterable[Row], *, readmit: bool = False
    ) -> list[Rejection]:
        """As `AsyncClient.add_many`. Rows are read in the calling thread, as a cursor may need."""
        return self._load(model, rows, readmit=readmit)

    def readmit(self, model: str, rows: Iterable[Row]) -> Readmission:
        """As `add_many` with `readmit`, and count what came back."""
        return Readmission.of(self._load(model, rows, readmit=True, reply=True))

    def close(self) -> None:
        if not self._loop.is_closed():
            self._run(self._client.__aexit__())
            self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _load(self, model: str, rows: Iterable[Row], **fields: bool) -> list[Rejection]:
        exchange = self._client.exchange()
        try:
            for batch in batches(add_events(model, rows, exchange.request, **fields)):
                self._run(exchange.send(batch))
            return self._run(exchange.loaded(model))
        finally:
            self._run(exchange.aclose())

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C

    def _stop(self) -> None:
        self._run(self._loop.shutdown_asyncgens())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


def connect(url: str | None = None, *, token: str | None = None, timeout: float = 60) -> Client:
    """A blocking client for http://HOST:PORT or kafka://HOST:PORT. See `AsyncClient`."""
    return Client(AsyncClient(url, token=token, timeout=timeout))
