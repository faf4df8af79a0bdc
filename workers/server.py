"""Puts a service on a port."""

import asyncio
import gc
import logging
import os
import socket
import sys
from collections.abc import AsyncIterator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace

from aiohttp import web

from unlearnd.client.logins import is_loopback
from unlearnd.engine.rehearsal import rehearse
from unlearnd.schemas.config import ModelConfig
from unlearnd.schemas.errors import UnlearndError
from unlearnd.streams.hashers import compile_hasher
from unlearnd.streams.signers import compile_signer
from unlearnd.workers.http import web_app
from unlearnd.workers.service import Service
from unlearnd.workers.tokens import Tokens
from unlearnd.workers.uploads import SMALL_BODY

log = logging.getLogger("unlearnd")
_SOLVER_THREADS = 64  # many, so that a few slow models cannot keep the others waiting
# A request takes the GIL dozens of times, and beside a busy thread it waits this long for each.
_SWITCH_SECONDS = 0.001


@asynccontextmanager
async def serving(
    start: AbstractAsyncContextManager[Service],
    host: str,
    port: int,
    token: str | None,
    tokens: Tokens | None = None,
) -> AsyncIterator[tuple[Service, str]]:
    """Start the service and answer HTTP for it. Yields it with its URL; port 0 takes any."""
    if token is None and tokens is None and not is_loopback(host):
        raise UnlearndError(
            f"give --tokens, or set UNLEARND_TOKEN to a secret, before listening on {host}"
        )
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_SOLVER_THREADS, "solver"))
    sys.setswitchinterval(_SWITCH_SECONDS)
    with _bind(host, port) as listener:  # first, so that a taken port costs no restore
        async with start as restored, _rehearsing(restored) as service:
            runner = web.AppRunner(
                web_app(service, token, tokens),
                access_log=None,
                shutdown_timeout=10,
                auto_decompress=False,  # the routes do it, within their limits
                read_bufsize=SMALL_BODY,
            )
            await runner.setup()
            try:
                await web.SockSite(runner, listener).start()
                name = f"[{host}]" if ":" in host else host
                yield service, f"http://{name}:{listener.getsockname()[1]}"
            finally:
                await runner.cleanup()


@asynccontextmanager
async def _rehearsing(service: Service) -> AsyncIterator[Service]:
    """The service is not ready until its loops are compiled, but takes events meanwhile."""
    configs = service.settings.config.models.values()
    rehearsal = asyncio.create_task(asyncio.to_thread(_rehearse, configs))
    try:
        yield replace(service, ready=lambda: rehearsal.done() and service.ready())
    finally:
        rehearsal.cancel()


def _rehearse(configs: Iterable[ModelConfig]) -> None:
    try:
        rehearse(configs)
        compile_signer()
        compile_hasher()
    except Exception:  # its records are made up, so the error may be shown
        log.exception(
            "compiling failed; a model tries again when it needs to, and the rest is slower"
        )
    gc.collect()  # now, or its first pass over the imported modules would pause a request


def _bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(code) if (code := error.errno or 0) > 0 else "no such address"
        raise UnlearndError(
            f"cannot listen on {host}:{port}: {cause}; choose another --host or --port"
        ) from None
