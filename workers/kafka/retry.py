"""Tells trouble that passes, such as a broker's restart, from trouble that needs a person."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import NoReturn

from aiokafka import errors

from unlearnd.schemas.errors import ConfigError
from unlearnd.streams.tasks import ended

log = logging.getLogger("unlearnd")

DENIED = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
    errors.ClusterAuthorizationFailedError,
)


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """Like asyncio's, but it raises the first failure itself, so that its kind can be told."""
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def keep_running(what: str, run: Callable[[], Awaitable[None]]) -> NoReturn:
    while True:
        try:
            await _attempt(run)
        except DENIED as error:
            raise ConfigError(
                f"Kafka denies {what} ({type(error).__name__}); `unlearnd topics` prints the "
                "ACLs to ask for"
            ) from None
        except (errors.KafkaError, ConnectionError, TimeoutError) as error:
            cause = type(error).__name__ if isinstance(error, errors.KafkaError) else repr(error)
            log.warning("%s was interrupted, and starts over: %s", what, cause)
        await asyncio.sleep(1)


async def _attempt(run: Callable[[], Awaitable[None]]) -> None:
    """In a task of its own, so that nothing which it raises can hide our cancellation."""
    attempt = asyncio.ensure_future(run())
    try:
        await asyncio.wait([attempt])
        if attempt.cancelled():
            raise ConnectionAbortedError("an inner task was cancelled")
        attempt.result()
    finally:
        attempt.cancel()
        await ended(attempt)
        del attempt  # or its error's traceback would keep a shard's secret state alive
