"""What a relay does on its return, after all that can happen to a feed and its offsets meanwhile.

Each model meets one thing during the same absence of the worker.
"""

import asyncio
import json
import re
import shlex
import subprocess
import sys
import time
from functools import partial

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError

from support.broker import PASSWORD, USER
from support.debezium.messages import change, deletion, feed_model, tombstone
from support.debezium.topic import FeedTopic, await_ids, outputs
from support.processes import eventually
from support.service import Deployment
from support.topics import read_topic
from unlearnd.client.kafka.cluster import Cluster, partition_of
from unlearnd.schemas.config import KafkaConfig
from unlearnd.workers.kafka.offsets import committed_offsets
from unlearnd.workers.kafka.places import Place, read_place, tombstones_kept

# `unlearnd serve`, but each feed's first offset fetch meets a coordinator that is still loading,
# and the first fetch of one topic meets a deposed leader, whose log ends before the relay's place.
TROUBLED = """
import sys
from aiokafka.client import AIOKafkaClient
from unlearnd.cli.main import main
from unlearnd.workers.kafka import feeds

original, asked, stale = AIOKafkaClient.send, set(), [sys.argv.pop(1)]
feeds._DEPOSED_FOR = 1

async def send(client, node, request, **options):
    response = await original(client, node, request, **options)
    groups = {v for v in vars(request).values() if type(v) is str and ".feeds." in v}
    if request.API_KEY == 9 and groups - asked:
        asked.update(groups)
        response.topics, response.error_code = [], 14
    if request.API_KEY == 1 and [topic for topic, _ in response.topics] == stale:
        [(partition, _, *rest)] = response.topics[0][1]
        response.topics = [(stale.pop(), [(partition, 1, *rest)])]
    return response

AIOKafkaClient.send = send
main()
"""
BRIEF = {"delete.retention.ms": "500", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
COMPACTED = BRIEF | {"cleanup.policy": "compact", "max.compaction.lag.ms": "100"}
LATER = change("c", 3), change("c", 4), deletion(4)
SETTINGS = {
    "loading": None,
    "expired": None,
    "stale": None,
    "reset": None,
    "cut": None,
    "unbacked": None,
    "remade": None,
    "compacted": COMPACTED,
    "idle": {"cleanup.policy": "compact", "delete.retention.ms": "500"},
    "uncompacted": BRIEF,
}


def group_tool(broker, *arguments):
    tool = shlex.split(broker.tool("org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"))
    command = [*tool, "--bootstrap-server", broker.address, *arguments]
    subprocess.run(command, check=True, capture_output=True)


def kept_places(deployment, model=""):
    start = f"feed/*/{model}".encode()
    return {r.key: r.value for r in read_topic(deployment, "journal") if r.key.startswith(start)}


def kept_offsets(deployment):
    return [json.loads(places)["0"]["offset"] for places in kept_places(deployment).values()]


async def reset(deployment, model, topic, offset):
    group = f"{deployment.prefix}.feeds.{model}"
    async with AIOKafkaConsumer(
        bootstrap_servers=deployment.broker.address, group_id=group, enable_auto_commit=False
    ) as consumer:
        consumer.assign([tp := TopicPartition(topic.name, 0)])
        await consumer.commit({tp: offset})


async def remove_from_journal(deployment, keys, partition=0):
    async with AIOKafkaProducer(bootstrap_servers=deployment.broker.address) as producer:
        for key in keys:
            await producer.send_and_wait(f"{deployment.prefix}.journal", None, key, partition)


@pytest.fixture(scope="module")
def topics(quick_broker):
    return {
        model: FeedTopic(quick_broker).create(1, settings) for model, settings in SETTINGS.items()
    }


@pytest.fixture(scope="module")
def returned(quick_broker, topics, tmp_path_factory):
    broker = quick_broker
    models = "".join(feed_model(model, topic.name) for model, topic in topics.items())
    with Deployment(tmp_path_factory.mktemp("places"), models, broker, partitions=1) as deployment:
        for topic in topics.values():
            topic.append(change("c", 1), change("c", 2), deletion(2))
        worker = deployment.start()
        eventually(lambda: len({r.key for r in read_topic(deployment, "receipts")}) == len(topics))
        eventually(lambda: kept_offsets(deployment) == [3] * len(topics))
        assert worker.stop() == 0

        topics["remade"].delete()
        topics["uncompacted"].send(change("c", 9), abort=True)
        compacted = topics["compacted"]
        compacted.append(deletion(1), tombstone(1))
        eventually(lambda: compacted.append(change("c", 3)) or 1 not in compacted.ids())
        groups = [f"--group={deployment.prefix}.feeds.{model}" for model in ("expired", "unbacked")]
        group_tool(broker, "--delete", *groups)
        for model, offset in {"reset": 0, "cut": 1000}.items():
            asyncio.run(reset(deployment, model, topics[model], offset))
        asyncio.run(remove_from_journal(deployment, kept_places(deployment, "unbacked")))
        topics["remade"].create().append(*(change("c", id) for id in range(10, 20)))

        deployment.start(command=[sys.executable, "-c", TROUBLED, topics["stale"].name])
        for model in topics.keys() - {"cut"}:
            topics[model].append(*LATER)
        yield deployment


def deletes(deployment, model):
    """The feed's offsets that have receipts, once the last delete has its own."""

    def offsets():
        receipts = outputs(deployment, "receipts", model)
        done = receipts[-1]["target"] == deployment.keyring.hash_id(4).hex()
        return done and [int(receipt["request"].rpartition("/")[2]) for receipt in receipts]

    return eventually(offsets)


def reasons(deployment, model):
    return [rejection["reason"] for rejection in outputs(deployment, "rejected", model)]


@pytest.mark.parametrize("model", ["loading", "expired", "stale"])
def test_a_feed_goes_on_from_its_place_when_the_broker_seems_not_to_know_it(returned, model):
    assert deletes(returned, model) == [2, 5]
    await_ids(returned, model, [1, 3])
    assert reasons(returned, model) == []


def test_a_place_past_the_topics_end_does_not_lead_to_its_beginning(returned, topics):
    [reason] = eventually(lambda: reasons(returned, "cut"))
    assert "deletes may be lost" in reason
    topics["cut"].append(*LATER)
    assert deletes(returned, "cut") == [2, 5]


def test_a_deliberate_reset_repeats_the_topic(returned):
    assert deletes(returned, "reset") == [2, 2, 5]


def test_a_feed_whose_place_is_nowhere_waits_to_be_given_one(returned):
    """As when the offsets expired before any worker had kept them in the journal."""
    [reason] = eventually(lambda: reasons(returned, "unbacked"))
    eventually(lambda: reason in returned.workers[-1].log.read_text())
    assert len(outputs(returned, "receipts", "unbacked")) == 1
    advice = re.search(r"kafka-consumer-groups.sh --bootstrap-server \S+ (.*?)`", reason)[1]
    group_tool(returned.broker, *advice.replace("OFFSET", "3").replace("PARTITION", "0").split())
    assert deletes(returned, "unbacked") == [2, 5]


def test_a_lost_place_stops_the_feed_of_a_model_in_parts(deploy, broker):
    topic, home = FeedTopic(broker).create(1), partition_of("m", 2)
    section = feed_model("m", topic.name).replace("label =", "parts = 2\nlabel =")
    worker = (deployment := deploy(section, broker)).start()

    def partition_of_receipt(offset):
        ending, receipts = f'/0/{offset}"'.encode(), read_topic(deployment, "receipts")
        return [record.partition for record in receipts if ending in record.value]

    for offset in range(64):  # until the last delete is one of a part on the other partition
        topic.append(deletion(offset))
        if eventually(partial(partition_of_receipt, offset)) != [home]:
            break
    assert worker.stop() == 0
    group_tool(broker, "--delete", f"--group={deployment.prefix}.feeds.m")
    asyncio.run(remove_from_journal(deployment, kept_places(deployment), home))
    deployment.start()
    [rejection] = eventually(lambda: outputs(deployment, "rejected", "m"), timeout=30)
    assert "kafka-consumer-groups.sh" in rejection["reason"]
    assert rejection["offset"] == offset


def test_a_topic_that_was_made_anew_is_read_whole(returned):
    await_ids(returned, "remade", [1, 3, *range(10, 20)])
    assert "deletes may be lost" in reasons(returned, "remade")[0]


def test_deletes_that_compaction_took_unread_are_reported(returned):
    deletes(returned, "compacted")
    await_ids(returned, "compacted", [1, 3])  # the delete of 1 is indeed lost
    assert "delete.retention.ms" in reasons(returned, "compacted")[0]
    warning = re.compile("compacted: rejected from the feed: .*deletes may be lost")
    eventually(lambda: warning.search(returned.workers[-1].log.read_text()))


@pytest.mark.parametrize("model", ["idle", "uncompacted"])
def test_no_alarm_where_compaction_took_nothing(returned, model):
    deletes(returned, model)
    assert reasons(returned, model) == []


def test_a_relay_that_watches_an_idle_feed_is_not_falling_behind(returned):
    def fresh_at():
        [places] = kept_places(returned, "idle").values()
        return json.loads(places)["0"]["fresh_at"]

    now = time.time()
    eventually(lambda: fresh_at() > now)


@pytest.mark.parametrize(
    ("fresh_at", "read", "position", "alarm"),
    [
        (0, [], 10, False),  # idle
        (0, [(10, 1), (11, 2)], 12, False),  # late, but all is there
        (0, [(10, 990), (15, 995)], 16, False),  # idle until lately
        (950, [(10, 1), (15, 2)], 16, False),  # a first reading of an old topic
        (0, [(10, 1), (15, 2)], 16, True),  # lagging
        (0, [(15, 999)], 16, True),  # the missing ones may be of any age
        (0, [], 15, True),
        (None, [(15, 999)], 16, False),  # offsets that came with no time
        (None, [(15, 1)], 16, True),
    ],
)
def test_only_a_hole_that_may_be_older_than_the_tombstones_is_an_alarm(
    fresh_at, read, position, alarm
):
    place = Place(offset=10, fresh_at=fresh_at)
    assert place.advance(read, position, now=1000, kept=100) == alarm
    assert place.offset == position


async def test_a_feed_whose_settings_are_denied_counts_as_compacted(
    quick_broker, topics, monkeypatch
):
    monkeypatch.setenv("UNLEARND_KAFKA_PASSWORD", PASSWORD)
    config = KafkaConfig(
        brokers=quick_broker.secure_address,
        security_protocol="SASL_SSL",
        sasl_plain_username=USER,
        ca_file=str(quick_broker.ca_file),
    )
    async with Cluster(config).admin() as admin:
        assert await tombstones_kept(admin, topics["uncompacted"].name) == 86400


async def test_offsets_are_not_taken_while_a_commit_of_newer_ones_is_under_way(
    quick_broker, topics
):
    cluster = Cluster(KafkaConfig(brokers=quick_broker.address))
    tp = TopicPartition(group := topics["idle"].name, 0)
    async with cluster.admin() as admin, cluster.producer(transactional_id=f"{group}.") as producer:
        await producer.begin_transaction()
        await producer.send_offsets_to_transaction({tp: 2}, group)
        with pytest.raises(KafkaError):
            await committed_offsets(admin, group, [tp])
        await producer.abort_transaction()


@pytest.mark.parametrize(("metadata", "floor"), [("", 0), ("1700", 1700), ("by hand", 0)])
def test_offsets_of_the_first_release_and_of_other_tools_are_read(metadata, floor):
    place = read_place(7, metadata)
    assert (place.offset, place.floor, place.fresh_at) == (7, floor, None)
