"""Output to a stream that is not UTF-8, as a pipe on Windows is."""

import json
import os
import subprocess

import pytest

from support.events import add
from support.service import UNLEARND, small_models

PRIVATE = "privacy = { epsilon = 1.0, delta = 1e-6, releases = 2, records = 100 }"


def printed(*arguments, stdin=None):
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([*UNLEARND, *arguments], input=stdin, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def url(deploy):
    models = small_models("m") + small_models("p").replace('publish_every = "0s"', PRIVATE)
    worker = deploy(models).start()
    with worker.client() as client:
        client.add_many("m", [(id, add(id)["record"]) for id in range(10)])
    return worker.url


def test_text_is_spelled_out_and_data_stays_utf8(url):
    assert b"at epsilon = 1" in printed("status", "--url", url)
    assert (
        "1,Δé雪,"
        in printed("predict", "m", "-", "--url", url, stdin="x,note\n1,Δé雪".encode()).decode()
    )
    receipt = printed("delete", "m", "1", "--request", "Δé雪", "--url", url)
    assert json.loads(receipt)["request"] == "Δé雪"
