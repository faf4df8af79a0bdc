"""A retried job must end when it is told to, or its worker takes no partition again."""

import asyncio
from contextlib import suppress

import pytest
from aiokafka.errors import ProducerFenced

from unlearnd.workers.kafka.retry import keep_running, task_group


async def fenced_as_it_is_cancelled():
    try:
        await asyncio.Event().wait()
    finally:
        raise ProducerFenced


async def fenced_in_a_group():
    async with task_group() as tasks:
        tasks.create_task(fenced_as_it_is_cancelled())
        await asyncio.Event().wait()


async def deaf_to_the_first_cancellation():
    with suppress(asyncio.CancelledError):
        await asyncio.Event().wait()
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    "job", [fenced_as_it_is_cancelled, fenced_in_a_group, deaf_to_the_first_cancellation]
)
async def test_a_cancelled_job_ends_whatever_becomes_of_the_cancellation(job, monkeypatch):
    monkeypatch.setattr("unlearnd.streams.tasks.TIME_TO_END", 0.01)
    running = asyncio.create_task(keep_running("partition 0", job))
    await asyncio.sleep(0.05)
    running.cancel()
    await asyncio.wait([running], timeout=5)
    assert running.cancelled()


async def test_a_cancellation_that_leaks_from_a_library_is_retried():
    attempts = asyncio.Queue()

    async def job():
        attempts.put_nowait(None)
        raise asyncio.CancelledError

    running = asyncio.create_task(keep_running("partition 0", job))
    async with asyncio.timeout(10):
        await attempts.get()
        await attempts.get()
    assert running.cancel()
