"""Bodies that stall, are damaged or are past a limit, sent to a real service."""

import gzip
import http.client
import json
import select
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import pytest

from support import oversize
from support.events import delete
from support.processes import eventually
from support.service import Deployment, serving_here, small_models

DELETION = json.dumps([delete(1)]).encode()
PACKED = gzip.compress(DELETION)
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("bodies"), small_models("m")) as deployment:
        yield (started := deployment.start())
        assert "Traceback" not in started.log.read_text()


def answer_on(connection):
    connection.settimeout(30)
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())["error"]


@pytest.mark.parametrize(
    ("sent", "framing"), [(10, {}), (70_000, {"chunked": True}), (70_000, {"declared": 900_000})]
)
def test_stalled_uploads_hold_no_deletion(worker, sent, framing):
    with oversize.stalled_uploads(worker.url, 150, sent, **framing):
        for size in (1, 900_000, 3_000_000):
            assert worker.http("/v1/events", DELETION.ljust(size), timeout=15)[0] == 200


def test_a_dripping_upload_is_told_why_it_lost_its_place(worker):
    with oversize.stalled_uploads(worker.url, 5, 70_000) as connections:
        for _ in range(600):
            if answered := select.select(connections, [], [], 0.05)[0]:
                break
            for connection in connections:
                connection.send(b" ")
        status, error = answer_on(answered[0])
    assert (status, "stalled" in error) == (408, True)


def test_an_upload_may_pause_while_nobody_waits(worker):
    with oversize.stalled_uploads(worker.url, 1, 70_000, declared=70_002) as [connection]:
        time.sleep(1.6)
        connection.settimeout(30)
        connection.sendall(b"[]")
        assert connection.recv(12) == b"HTTP/1.1 200"


def test_the_queue_of_large_bodies_has_an_end(worker):
    with oversize.stalled_uploads(worker.url, 300, 66_000) as connections:
        eventually(lambda: len(select.select(connections, [], [], 0)[0]) > 90)
        answered = select.select(connections, [], [], 0)[0]
        assert 503 in {answer_on(connection)[0] for connection in answered}


async def test_an_upload_that_never_ends_is_dropped(deploy, monkeypatch):
    monkeypatch.setattr("unlearnd.workers.uploads._UPLOAD_SECONDS", 0.3)
    async with (
        serving_here(deploy(small_models("m"))) as (_, url),
        aiohttp.ClientSession(url) as session,
        session.post("/v1/receipts/search", data=b"{", headers={"Content-Length": "2"}) as answer,
    ):
        assert answer.status == 408


@linux
def test_many_large_uploads_take_turns_in_bounded_memory(worker):
    body = DELETION.ljust(oversize.SIZE)
    with oversize.added_memory(worker.process.pid) as added, ThreadPoolExecutor(16) as senders:
        statuses = senders.map(lambda _: worker.http("/v1/events", body)[0], range(16))
        assert set(statuses) == {200}
        assert added() < 200


@linux
@pytest.mark.parametrize("name", oversize.TOO_MANY | oversize.ONE_BAD_EVENT)
def test_tiny_items_are_refused_in_bounded_memory(worker, name):
    body = (oversize.TOO_MANY | oversize.ONE_BAD_EVENT)[name]()
    with oversize.added_memory(worker.process.pid) as added:
        status, answer = worker.http("/v1/events", body)
        assert added() < 200
    if name in oversize.TOO_MANY:
        assert (status, b"100,000 events" in answer) == (413, True)
    else:
        assert [rejection["code"] for rejection in json.loads(answer)["rejected"]] == ["too_large"]


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("GZIP", PACKED),
        ("gzip", gzip.compress(DELETION[:9]) + gzip.compress(DELETION[9:])),
        ("deflate", zlib.compress(DELETION)),
        ("deflate", zlib.compress(DELETION, wbits=-15)),
        ("identity", DELETION),
    ],
    ids=range(5),
)
def test_a_compressed_body_is_unpacked(worker, encoding, body):
    answer = json.loads(worker.http("/v1/events", body, {"Content-Encoding": encoding})[1])
    assert (answer["events"], answer["rejected"]) == (1, [])


@pytest.mark.parametrize("path", ["/v1/events", "/v1/receipts/search"])
@pytest.mark.parametrize(
    ("encoding", "body", "status", "message"),
    [
        ("gzip", DELETION, 400, "not whole gzip"),
        ("gzip", PACKED[:-8], 400, "not whole gzip"),
        ("gzip", PACKED[:-8] + bytes(8), 400, "not whole gzip"),
        ("deflate", zlib.compress(DELETION)[:-6], 400, "not whole deflate"),
        ("br", DELETION, 415, "gzip or deflate"),
        ("compress", DELETION, 415, "gzip or deflate"),
        ("gzip", oversize.gzipped(b"", oversize.MEGABYTE, 900), 413, "send it in parts"),
        ("gzip", gzip.compress(b"") * 40_000, 413, "1,000 compressed streams"),
    ],
    ids=range(8),
)
def test_a_body_that_cannot_be_unpacked_gets_its_cause(
    worker, path, encoding, body, status, message
):
    found, answer = worker.http(path, body, {"Content-Encoding": encoding})
    assert found == status
    assert message in json.loads(answer)["error"]


def test_a_search_is_no_larger_than_an_event(worker):
    status, answer = worker.http("/v1/receipts/search", oversize.array(b"0"))
    assert (status, b"1,000,000 bytes" in answer) == (413, True)


def test_a_chunked_body_ends_at_the_limit(worker):
    assert worker.http("/v1/events", iter([oversize.MEGABYTE] * 17))[0] == 413
