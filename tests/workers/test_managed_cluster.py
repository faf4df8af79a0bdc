"""SASL over TLS, as a principal with no more rights than `unlearnd topics` asks for."""

import os
import subprocess

import pytest

from support.broker import PASSWORD, USER
from support.debezium.messages import change, feed_model
from support.debezium.topic import FeedTopic, await_ids
from support.events import add
from support.processes import eventually
from support.service import run, small_models
from unlearnd.client import connect

DELAYS = 'retention_check_interval = "1s"\ncleaner_backoff = "500ms"'


@pytest.fixture
def feed(quick_broker):
    return FeedTopic(quick_broker).create()


@pytest.fixture
def managed(deploy, quick_broker, feed, monkeypatch):
    broker, models = quick_broker, small_models("m") + feed_model("fed", feed.name)
    monkeypatch.setenv("UNLEARND_KAFKA_PASSWORD", PASSWORD)
    deployment = deploy(models, broker, partitions=1)
    security = {
        "security_protocol": "SASL_SSL",
        "sasl_plain_username": USER,
        "ca_file": broker.ca_file,
    }

    def configure(extra):
        keys = "".join(f'{key} = "{value}"\n' for key, value in security.items())
        deployment.configure(models, 'erase_within = "20s"', keys + extra)

    def refusal(**env):
        result = run(
            *deployment.arguments(), "--kafka", broker.secure_address, "--port", 0, env=env
        )
        assert (result.returncode, "Traceback" in result.stderr) == (1, False), result.stderr
        return result.stderr

    query = "&".join(f"{key}={value}" for key, value in security.items())
    url = f"kafka://{broker.secure_address}?prefix={deployment.prefix}&{query}"
    return deployment, configure, refusal, url


def test_a_worker_runs_on_topics_that_someone_else_made(managed, feed):
    deployment, configure, refusal, url = managed
    broker = deployment.broker
    configure("")
    assert "security settings" in refusal(UNLEARND_KAFKA_PASSWORD="wrong")
    assert "give it as cleaner_backoff" in refusal()
    configure(DELAYS)
    assert "`unlearnd topics`" in refusal()

    script = run("topics", "--config", deployment.config, "--replication", 1).stdout
    on_the_feed = f"--topic {feed.name} \\\n  --operation Read"
    assert f"{on_the_feed} --operation DescribeConfigs" in script
    script = script.replace(f"{on_the_feed} --operation DescribeConfigs", on_the_feed)  # optional
    tools = {"kafka-topics.sh": "TopicCommand", "kafka-acls.sh": "AclCommand"}
    for name, main in tools.items():
        script = script.replace(name, broker.tool(main))
    env = os.environ | {"BROKERS": broker.address, "PRINCIPAL": f"User:{USER}"}
    subprocess.run(["bash", "-ec", script], env=env, check=True, capture_output=True)

    worker = deployment.start("--kafka", broker.secure_address)
    with connect(url) as client, worker.client() as http:
        client.add_many("m", [(i, add(i)["record"]) for i in range(5)])
        assert client.delete("m", 1).removed == 1
        eventually(lambda: {m.name: m.erased_through for m in http.status().models}["m"] == 1)
    for id in (1, 2):  # the second is read only once the first one's place is kept
        feed.append(change("c", id))
        await_ids(deployment, "fed", range(1, id + 1))
    assert PASSWORD not in worker.log.read_text()
