"""Erasure, checked on the bytes of the disk."""

import asyncio
import gc
import json
import time
import weakref
from unittest.mock import AsyncMock, Mock

import pytest

from support.disks import found_in
from support.embedded import reading
from support.events import add, delete, forget
from support.memory import MemoryService
from support.processes import eventually
from support.service import serving_here, small_models
from support.topics import produce
from unlearnd.client import AsyncClient
from unlearnd.client.kafka.cluster import partition_of
from unlearnd.engine.message import Message
from unlearnd.schemas.outputs import Statement
from unlearnd.streams.app import Agents
from unlearnd.streams.relay import Relay


def marked(id, subject, value):
    """The value is there twice, since a page of the file may end within it."""
    return add(id, subject, record={"x": 1, "note": value * 2, "y": "no"})


def test_nothing_of_the_deleted_is_left_on_any_disk(deploy, either_quick_broker):
    broker = either_quick_broker
    deployment = deploy(small_models("m"), broker, top='erase_within = "30s"')
    worker = deployment.start("--log-level", "debug")
    folders = [
        deployment.home,
        *([broker.log_directory] if broker else []),
    ]
    names = ["id", "subject", "value", "id2", "subject2", "value2", "replaced", "rejected", "stray"]
    marker = {name: f"{deployment.prefix}-marker-{name}-end" for name in [*names, "kept"]}
    planted = [
        marked(marker["id"], marker["subject"], marker["value"]),
        marked(marker["id2"], marker["subject2"], marker["value2"]),
        marked("changing", None, marker["replaced"]),
        marked("staying", None, marker["kept"]),
        add("bad", record={"x": marker["rejected"], "y": "no"}),
        *map(add, range(300)),
    ]
    if broker:
        elsewhere = 1 - partition_of("m", deployment.partitions)
        produce(deployment, marked("stray", None, marker["stray"]), partition=elsewhere)
    assert worker.http("/v1/events", json.dumps(planted).encode())[0] == 200
    markers = {marker[name].encode() for name in names}
    if broker:
        assert found_in(folders, markers) == markers
    else:  # ids, subjects and rejected events never reach the file at all
        stored = {marker[name].encode() for name in ("value", "value2", "replaced")}
        assert found_in(folders, markers) == stored

    with worker.client() as client:
        eventually(lambda: client.status().models[0].records == 304 + bool(broker))
        old_model = json.dumps(client.publish("m").coefficients, separators=(",", ":")).encode()
        assert found_in(folders, {old_model})
        deletions = [
            marked("changing", None, "a"),
            delete(marker["id"], request="r"),
            delete("stray", request="r"),
            forget(marker["subject2"], model="m", request="r"),
        ]
        worker.http("/v1/events", json.dumps(deletions).encode())
        eventually(lambda: worker.metric("unlearnd_oldest_unerased_seconds", model="m"))
        assert client.status().models[0].erase_by is not None

        eventually(lambda: isinstance([None, *client.receipts(request="r")][-1], Statement))
        assert found_in(folders, markers | {old_model}) == set()
        assert found_in(folders, {marker["kept"].encode()})
        *receipts, statement = client.receipts(request="r")
        assert (len(receipts), statement.through_sequence) == (3, 3)
        assert statement.erased_at <= receipts[0].erase_by
        status = client.status().models[0]
        assert (status.erased_through, status.erase_by) == (3, None)
    assert worker.metric("unlearnd_oldest_unerased_seconds", model="m") == 0


async def secret_state(service):
    """The bits of the secret parameters."""
    hosted = service.agents.models["m"]
    await hosted.until_idle()
    return hosted.model.learner.model.secret().tobytes()


async def test_after_erasure_the_secret_equals_that_of_a_fresh_start(deploy, either_quick_broker):
    deployment = deploy(small_models("m"), either_quick_broker, top='erase_within = "20s"')
    async with serving_here(deployment) as (service, url), AsyncClient(url) as client:
        for start in range(0, 400, 100):
            await client.add_many("m", [(i, add(i)["record"]) for i in range(start, start + 100)])
        await client.delete_many("m", range(0, 100, 7))
        unlearned = await secret_state(service)
        while (await client.status()).models[0].erased_through < 15:
            await asyncio.sleep(0.1)
        erased = await secret_state(service)
    async with serving_here(deployment) as (service, _):
        assert unlearned != erased == await secret_state(service)


@pytest.mark.timeout(60)
def test_no_statement_is_signed_while_a_reader_keeps_the_old_pages(deploy):
    deployment = deploy(small_models("m"), top='erase_within = "2s"')
    with deployment.start().client() as client:
        client.add_many("m", [(i, add(i)["record"]) for i in range(5)])
        with reading(deployment.data / "journal.sqlite"):
            client.delete("m", 1)
            time.sleep(2.5)
            assert client.status().models[0].erased_through == 0
        eventually(lambda: client.status().models[0].erased_through == 1)


async def test_a_shard_that_moves_away_leaves_no_secret_state_behind():
    async def use_and_leave(agents):
        shard = MemoryService(small_models("m")).shard
        async with agents.host(shard, AsyncMock()) as host:
            await host.submit([Message([json.dumps(add(1)).encode()], time.time())])
            await asyncio.sleep(0.1)
        return weakref.ref(shard.models["m"].learner)

    async with Agents("test") as agents:
        learner = await use_and_leave(agents)
        await asyncio.sleep(0.1)
        gc.collect()
        assert learner() is None


async def test_a_shard_that_is_restored_on_its_own_worker_leaves_none_either(deploy, broker):
    async def fail():
        raise ConnectionError

    async def hosted():
        while (found := service.agents.models.get("m")) is None:
            await asyncio.sleep(0.05)
        return found

    async with serving_here(deploy(small_models("m"), broker, partitions=1)) as (service, _):
        old = await hosted()
        learner = weakref.ref(old.model.learner)
        gc.disable()  # an old object may wait for hours until Python collects it by itself
        try:
            old.host.spawn(fail())
            del old
            await asyncio.sleep(0.5)
            await hosted()
            assert learner() is None
        finally:
            gc.enable()


async def test_the_relay_keeps_no_row_of_its_last_batch():
    class Rows(list):
        """Unlike a list, it can have a weak reference."""

    relay, rows = Relay(agents := Agents("test")), Rows()
    async with agents:
        translated = await relay.translate(Mock(translate=lambda rows, now: Rows()), rows)
        kept = [weakref.ref(rows), weakref.ref(translated)]
        del rows, translated
        await asyncio.sleep(0.1)
        gc.collect()
        assert [reference() for reference in kept] == [None, None]
