"""The driver on a journal that the test controls."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.events import add, delete
from support.memory import MemoryService
from support.service import small_models
from unlearnd.engine.message import Message
from unlearnd.schemas.outputs import Receipt
from unlearnd.streams import hosting
from unlearnd.streams.app import Agents


class Journal:
    def __init__(self):
        self.error = None
        self.receipt = asyncio.Event()
        self.outputs = []

    async def write(self, commit):
        if self.error:
            raise self.error
        self.outputs += commit.outputs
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


async def test_events_are_acknowledged_while_many_receipts_are_signed(service, monkeypatch):
    service.send(*map(add, range(400)))
    signing, may_end, sign = asyncio.Event(), asyncio.Event(), hosting.sign

    async def slow_sign(commit, keyring, **options):
        signing.set()
        await may_end.wait()
        await sign(commit, keyring, **options)

    monkeypatch.setattr(hosting, "sign", slow_sign)
    service.stage(*map(delete, range(300)))
    async with (
        asyncio.timeout(60),
        Agents("test") as agents,
        agents.host(service.shard, journal := Journal()) as host,
    ):
        await signing.wait()
        await host.submit([Message([json.dumps(add(999)).encode()], service.now)])
        assert journal.outputs == []
        may_end.set()
        await journal.receipt.wait()
    receipts = [encoded for encoded in journal.outputs if isinstance(encoded.output, Receipt)]
    assert [receipt.sequence for receipt, _ in receipts] == list(range(1, 301))
    service.keyring.public_keys.verify(receipts[-1].data)
