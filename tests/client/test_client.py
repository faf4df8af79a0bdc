"""The client against a real service, over each way that leads to one."""

import asyncio
import sqlite3
import time

import numpy as np
import pandas as pd
import pytest

from support.processes import eventually, free_port
from support.service import Deployment, small_models, small_record
from unlearnd.client import (
    AsyncClient,
    NoModel,
    Rejected,
    Row,
    TimedOut,
    UnlearndError,
    Unreachable,
    connect,
    frame_rows,
)

PRIVACY = "privacy = { epsilon = 1.0, delta = 1e-6, releases = 1, records = 100 }"
MODELS = small_models("main", "bulk", "frame", "followed", "quiet", "twin")
MODELS += small_models("private").replace('publish_every = "0s"', PRIVACY)


def rows(count):
    return [Row(i, small_record(i), f"s{i % 10}") for i in range(count)]


@pytest.fixture(scope="module", params=["embedded", "http to a kafka worker", "kafka"])
def url(request, tmp_path_factory):
    broker = None if request.param == "embedded" else request.getfixturevalue("broker")
    with Deployment(tmp_path_factory.mktemp("client"), MODELS, broker) as deployment:
        worker = deployment.start()
        yield deployment.kafka_url if request.param == "kafka" else worker.url


@pytest.fixture
def client(url):
    with connect(url) as connected:
        yield connected


def test_add_delete_and_predict(client):
    with pytest.raises(NoModel, match="no release yet"):
        client.latest("main")
    assert client.add_many("main", rows(100)) == []
    client.add("main", np.int64(500), {"x": np.float32(99), "y": "yes"}, subject="c42")
    receipt = client.delete("main", "500")
    model = client.latest("main")
    assert (receipt.removed, model.version, model.release.records) == (1, receipt.version, 100)
    assert list(model.predict([{"x": 2}, {"x": 98}])) == ["no", "yes"]
    assert client.drop("main").removed == 100
    with pytest.raises(NoModel, match="dropped"):
        client.latest("main")


def test_each_bad_row_is_named_by_its_place(client):
    given = rows(6000)
    given[3] = Row(3, {"x": float("inf"), "note": None, "y": "no"})
    given[4000] = Row(4000, {"note": "x" * 1_000_001, "y": "no"})
    given[5999] = Row(5999, {"y": "maybe"})
    found = [(r.index, r.code) for r in client.add_many("bulk", given)]
    assert found == [(3, "bad_value"), (4000, "too_large"), (5999, "unknown_label")]
    assert client.latest("bulk").release.records == 5997


def test_rows_may_come_from_a_frame_or_a_cursor(client):
    frame = pd.DataFrame({"x": [1.0, None], "y": ["no", "yes"], "who": ["p", "q"]})
    assert client.add_many("frame", frame_rows(frame, subject="who")) == []
    cursor = sqlite3.connect(":memory:").execute("SELECT 7, 'yes'")
    assert client.add_many("frame", ((id, {"y": y}) for id, y in cursor)) == []
    assert [r.removed for r in client.forget("q", model="frame")] == [1]
    assert client.latest("frame").release.records == 2


def test_a_repeated_request_returns_its_own_receipt(client):
    first, second = (client.delete("quiet", id, request="same") for id in (1, 2))
    assert second.sequence == first.sequence + 1


def test_forget_waits_for_every_model(client):
    assert len({receipt.model for receipt in client.forget("nobody")}) == 7


def test_an_unknown_model_is_an_error_and_not_a_timeout(client):
    with pytest.raises(Rejected, match="unknown_model"):
        client.delete("nope", 1)
    with pytest.raises(UnlearndError, match="no model"):
        client.add_many("nope", rows(2))


def test_loading_a_private_model_spends_nothing(client):
    assert [r.index for r in client.add_many("private", [*rows(50), Row("x", {})])] == [50]
    assert client.latest_bytes("private") is None
    assert client.publish("private").spent == 1
    with pytest.raises(Rejected, match="budget_spent"):
        client.publish("private")


def test_a_follower_tracks_releases_and_refuses_after_a_withdrawal(client):
    client.add_many("followed", rows(100))
    follower = client.follow("followed", every=0.05)
    assert list(follower.predict([{"x": 99}])) == ["yes"]
    version = client.delete("followed", 1).version
    eventually(lambda: follower.model.version == version)
    client.drop("followed")
    with pytest.raises(NoModel, match="withdrawn"):
        eventually(lambda: not len(follower.predict([{"x": 99}])))


async def test_the_asyncio_twin(url):
    async with AsyncClient(url) as client:
        assert await client.add_many("twin", rows(10)) == []
        calls = (client.delete("twin", id, request="shared") for id in [*range(4), 98, 99])
        receipts = await asyncio.gather(*calls)
        assert [receipt.removed for receipt in receipts] == [1, 1, 1, 1, 0, 0]
        assert len({receipt.target for receipt in receipts}) == 6


def test_a_follower_refuses_once_the_service_is_out_of_reach(deploy):
    worker = deploy(small_models("m")).start()
    with worker.client() as client:
        client.add_many("m", rows(10))
        follower = client.follow("m", max_stale=2)
        worker.kill()
        assert follower.model.version
        time.sleep(2.1)
        with pytest.raises(NoModel, match="no contact"):
            follower.predict([{}])


def test_with_no_worker_a_request_times_out_and_is_applied_later(deploy, broker):
    deployment = deploy(small_models("m"), broker)
    deployment.start().stop()
    with connect(deployment.kafka_url, timeout=0.5) as client, pytest.raises(TimedOut):
        client.delete("m", 1, request="patient")
    with deployment.start().client() as client:
        assert eventually(lambda: client.receipts(request="patient"))


@pytest.mark.parametrize("scheme", ["http", "kafka"])
def test_nobody_listening_is_a_clear_error(scheme):
    with (
        pytest.raises(Unreachable, match=r"127\.0\.0\.1"),
        connect(f"{scheme}://127.0.0.1:{free_port()}") as client,
    ):
        client.latest("m")
