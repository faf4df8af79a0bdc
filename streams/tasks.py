"""Giving way to other tasks, and ending tasks for sure."""

import asyncio
from typing import Any

TIME_TO_END = 15.0  # seconds for a cancelled task to close its connections
_TURNS = 30  # of the loop; aiokafka takes many to get from a broker's answer to its next request


async def give_way() -> None:
    """Let the other tasks run until they wait for the outside. One `sleep(0)` is only a step."""
    for _ in range(_TURNS):
        await asyncio.sleep(0)


async def ended(*tasks: asyncio.Task[Any]) -> None:
    """Wait for tasks that were cancelled, cancel again those that go on, and drop their errors.

    Once may not be enough: `asyncio.wait_for` and aiokafka can swallow a cancellation.
    """
    interrupted = False
    while running := [task for task in tasks if not task.done()]:
        try:
            await asyncio.wait(running, timeout=TIME_TO_END)
        except asyncio.CancelledError:
            interrupted = True
        for task in running:
            task.cancel()
    for task in tasks:
        if not task.cancelled():
            task.exception()
    if interrupted:
        raise asyncio.CancelledError
