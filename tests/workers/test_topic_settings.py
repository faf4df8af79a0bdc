"""What we make of a topic's settings, as brokers other than Apache Kafka's describe them."""

import pytest

from support.service import run, small_models
from unlearnd.schemas.config import Config, KafkaConfig
from unlearnd.schemas.errors import ConfigError
from unlearnd.workers.kafka.settings import Delays, faults, wanted_settings, with_hidden_settings

CONFIG = Config()
ROLES = list(wanted_settings(CONFIG))
EVERY_SETTING = [(role, key) for role in ROLES for key in wanted_settings(CONFIG)[role]]
MAY_BE_HIDDEN = {
    "max.message.bytes",
    "min.insync.replicas",
    "unclean.leader.election.enable",
    "min.compaction.lag.ms",
}


def described(role, changes):
    wanted = wanted_settings(CONFIG)
    return wanted | {role: wanted[role] | changes}


def judge(actual, config=CONFIG):
    """The steps of a worker's start."""
    actual = with_hidden_settings(config, actual)
    delays = Delays.of(actual, 86400, 15, 300)
    return delays, dict(faults(config, actual, dict.fromkeys(ROLES, 3), delays.total > 43200))


@pytest.mark.parametrize("as_null", [False, True])
def test_no_promise_rests_on_a_setting_that_the_broker_hides(as_null):
    for role, key in EVERY_SETTING:
        actual = described(role, {key: None})
        if not as_null:
            del actual[role][key]
        if role == "rejected" or key in MAY_BE_HIDDEN:
            assert judge(actual) == judge(wanted_settings(CONFIG))
        else:
            with pytest.raises(ConfigError, match=f"{key} of unlearnd.{role}"):
                judge(actual)


def test_the_config_gives_a_hidden_file_delete_delay_but_never_overrides_one():
    hidden = described("models", {"file.delete.delay.ms": None})
    with pytest.raises(ConfigError, match="give it as file_delete_delay"):
        judge(hidden)
    config = Config(kafka=KafkaConfig(file_delete_delay="5m"))
    assert judge(hidden, config)[0].file_delete == 300
    assert judge(wanted_settings(CONFIG), config)[0].file_delete == 60


def test_a_delay_that_is_turned_off_is_endless():
    _, fixes = judge(described("events", {"segment.ms": "-1"}))
    assert fixes == {"unlearnd.events": {"segment.ms": "8640000"}}


@pytest.mark.parametrize(
    ("key", "copying", "off"),
    [
        ("remote.storage.enable", "true", "false"),
        ("confluent.tier.enable", "true", "false"),
        ("diskless.enable", "true", "false"),
        ("redpanda.remote.write", "true", "false"),
        ("redpanda.remote.read", "true", "false"),
        ("redpanda.storage.mode", "tiered", "local"),
        ("redpanda.storage.mode", "cloud", "local"),
        ("redpanda.cloud_topic.enabled", "true", "false"),
        ("redpanda.iceberg.mode", "key_value", "disabled"),
    ],
)
def test_copies_in_an_object_store_are_refused_under_each_vendors_name(key, copying, off):
    for role in ("events", "journal", "models"):
        assert judge(described(role, {key: copying}))[1] == {f"unlearnd.{role}": {key: off}}
        assert judge(described(role, {key: off}))[1] == {}
    assert judge(described("receipts", {key: copying}))[1] == {}


def test_the_fix_for_kafkas_tiered_storage_deletes_what_was_uploaded():
    tiered = {"remote.storage.enable": "true", "remote.log.delete.on.disable": "false"}
    fix = {"remote.storage.enable": "false", "remote.log.delete.on.disable": "true"}
    assert judge(described("events", tiered))[1] == {"unlearnd.events": fix}


def test_the_journal_keeps_tombstones_for_14_days_and_an_older_one_is_accepted():
    assert judge(wanted_settings(CONFIG))[0].tombstones_kept == 14 * 86400
    assert wanted_settings(CONFIG)["models"]["delete.retention.ms"] == "86400000"
    assert judge(described("journal", {"delete.retention.ms": "86400000"}))[1] == {}


def test_the_topics_script_takes_its_replication_from_the_config(tmp_path):
    config = tmp_path / "unlearnd.toml"
    config.write_text("[kafka]\nreplication = 5\n" + small_models("m"))
    assert "--replication-factor 5" in run("topics", "--config", config).stdout
    assert "--replication-factor 2" in run("topics", "--config", config, "--replication", 2).stdout
