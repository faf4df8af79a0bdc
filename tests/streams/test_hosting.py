"""The driver on a journal that the test controls."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.events import delete
from support.memory import MemoryService
from support.service import small_models
from unlearnd.engine.message import Message
from unlearnd.schemas.outputs import Receipt
from unlearnd.streams.app import Agents


class Journal:
    def __init__(self):
        self.error = None
        self.receipt = asyncio.Event()

    async def write(self, commit):
        if self.error:
            raise self.error
        if any(isinstance(output, Receipt) for output, _ in commit.outputs):
            self.receipt.set()


@pytest.fixture
def service():
    return MemoryService(small_models("m"))


def deletion(service):
    return [Message([json.dumps(delete(1)).encode()], service.now)]


async def test_a_cancellation_that_leaks_from_a_write_ends_the_shard(service):
    async with Agents("test") as agents, agents.host(service.shard, journal := Journal()) as host:
        journal.error = asyncio.CancelledError()
        with pytest.raises(ConnectionAbortedError):
            await asyncio.wait_for(host.submit(deletion(service)), 10)


async def test_a_receipt_is_signed_while_every_solver_thread_is_busy(service):
    service.send({"op": "publish", "model": "m"})
    service.wait()  # a withdrawal, which answers a deletion without a job
    loop, finished = asyncio.get_running_loop(), threading.Event()
    loop.set_default_executor(ThreadPoolExecutor(1))
    async with Agents("test") as agents, agents.host(service.shard, journal := Journal()) as host:
        loop.run_in_executor(None, finished.wait)
        try:
            await asyncio.wait_for(host.submit(deletion(service)), 10)
        finally:
            finished.set()
    assert journal.receipt.is_set()
