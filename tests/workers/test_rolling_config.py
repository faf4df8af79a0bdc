"""Workers with the old config and the new one run side by side during a rolling restart."""

import time

from support.disks import found_in
from support.events import add
from support.processes import eventually, frozen
from support.service import small_models
from support.topics import read_topic
from unlearnd.client import connect

OLD = small_models("a", "d")  # on different partitions
NEW = OLD.replace("\nx = ", '\ncity = { categories = ["Oslo"] }\nx = ')
TOP = 'erase_within = "16s"'
GRACE = 4  # a quarter of that


def cities(deployment):
    journal = {record.key: record.value for record in read_topic(deployment, "journal")}
    return sum(b'"city"' in (v or b"") for k, v in journal.items() if k.startswith(b"record/"))


def start(deployment, config):
    deployment.configure(config, TOP)
    return deployment.start()


def load(deployment):
    city = {"city": f"{deployment.prefix}-town"}
    with connect(deployment.kafka_url) as client:
        for model in "ad":
            client.add_many(model, [(i, add(i)["record"] | city) for i in range(5)])


def test_a_worker_with_the_old_config_keeps_a_new_features_values(deploy, quick_broker):
    deployment = deploy(OLD, quick_broker)
    old = start(deployment, OLD)
    with frozen(old.process):
        new = start(deployment, NEW)
        eventually(lambda: len(new.held_models()) == 2)
        load(deployment)
        assert new.stop() == 0
    eventually(lambda: old.log.read_text().count("took partition") >= 4)
    time.sleep(GRACE + 2)
    assert cities(deployment) == 10
    assert "restart the worker with the current config" in old.log.read_text()


def test_a_removed_features_values_go_only_once_no_worker_declares_it(deploy, quick_broker):
    deployment = deploy(NEW, quick_broker)
    declaring = start(deployment, NEW)
    load(deployment)
    eventually(start(deployment, OLD).held_models)
    time.sleep(GRACE + 2)
    assert cities(deployment) == 10

    assert declaring.stop() == 0
    eventually(lambda: cities(deployment) == 0)
    town = f"{deployment.prefix}-town".encode()
    eventually(lambda: not found_in([quick_broker.log_directory], [town]), interval=0.5)
    with connect(deployment.kafka_url) as client:
        assert [client.publish(model).records for model in "ad"] == [5, 5]
