"""Makes the topics if it may, and refuses to run on any that would break a promise."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from aiokafka import TopicPartition
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResourceType
from aiokafka.errors import (
    InvalidReplicationFactorError,
    KafkaError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    UnknownTopicOrPartitionError,
    for_code,
)

from unlearnd.client.kafka.cluster import Cluster, persist, settings_of
from unlearnd.schemas.config import Config
from unlearnd.schemas.errors import ConfigError
from unlearnd.schemas.times import seconds, spell
from unlearnd.workers.kafka.settings import (
    JOURNAL_TOMBSTONES_KEPT,
    Delays,
    faults,
    wanted_settings,
    with_hidden_settings,
)

log = logging.getLogger("unlearnd")

Layout = dict[str, list[Any]]  # each topic's partitions, by its role
_ASK = "`unlearnd topics` prints what to ask of whoever runs the cluster"
_USUAL_REPLICATION = 3


async def prepare_topics(cluster: Cluster, config: Config) -> Delays:
    async with cluster.admin() as admin:
        return await persist(lambda: _prepare(admin, cluster, config))


async def _prepare(admin: Any, cluster: Cluster, config: Config) -> Delays:
    names, erase_within = asdict(cluster.topics), seconds(config.erase_within)
    brokers = [broker["node_id"] for broker in (await admin.describe_cluster())["brokers"]]
    backoff, check, first_check = await _broker_delays(admin, brokers, config)
    # First, so that no topic is made for a deadline that the broker could never meet.
    _require_time(Delays.of(wanted_settings(config), erase_within, backoff, check), config)
    layout = await _find_or_create(admin, names, config)
    described = {}
    for role, topic in names.items():
        if (settings := await _settings(admin, ConfigResourceType.TOPIC, topic)) is None:
            raise ConfigError(f"may not read the settings of {topic}; {_ASK}")
        described[role] = settings
    replication = {role: min(len(p["replicas"]) for p in found) for role, found in layout.items()}
    await _require_partitions(cluster, config, layout, replication)

    actual = with_hidden_settings(config, described)
    delays = Delays.of(actual, erase_within, backoff, check)
    wrong = faults(config, actual, replication, delays.total > erase_within / 2)
    if fixes := "".join(_reconfigure(config, topic, settings) for topic, settings in wrong):
        raise ConfigError(f"topic settings would lose data or break erase_within; run:{fixes}")
    _require_time(delays, config)
    _warn_of_few_replicas(config, names, replication, len(brokers))
    if delays.tombstones_kept < JOURNAL_TOMBSTONES_KEPT:
        longer = {"delete.retention.ms": str(JOURNAL_TOMBSTONES_KEPT * 1000)}
        log.warning(
            "a broker that is away for over %s would miss deletions; run:%s",
            spell(delays.tombstones_kept),
            _reconfigure(config, names["journal"], longer),
        )
    return replace(delays, first_retention_check=first_check)


def _require_time(delays: Delays, config: Config) -> None:
    if delays.total > seconds(config.erase_within) / 2:
        raise ConfigError(
            f"this broker needs {spell(delays.total)} to erase, over half of erase_within = "
            f'"{config.erase_within}"; raise erase_within, or lower the broker\'s '
            f"log.retention.check.interval.ms ({spell(delays.retention_check)}) and "
            f"log.cleaner.backoff.ms ({spell(delays.cleaner_backoff)})"
        )


async def _require_partitions(
    cluster: Cluster, config: Config, layout: Layout, replication: Mapping[str, int]
) -> None:
    """Clients take the smallest topic's count for ours, so others may have grown."""
    names, wanted = asdict(cluster.topics), config.kafka.partitions
    smallest = min(layout, key=lambda role: len(layout[role]))
    if (found := len(layout[smallest])) == wanted:
        return
    problem = (
        f"the topic {names[smallest]} has {found} partition{'s' * (found != 1)}, and "
        f"kafka.partitions is {wanted}"
    )
    if found > wanted:
        raise ConfigError(f"{problem}; set partitions = {found} under [kafka]")
    if len(layout["journal"]) < wanted and await _has_a_journal(cluster, len(layout["journal"])):
        raise ConfigError(
            f"{problem}. The journal is in use, and its models cannot move; set partitions = "
            f"{found} under [kafka]"
        )
    commands = "".join(
        f"\n  kafka-topics.sh --bootstrap-server {config.kafka.brokers} --alter --topic {topic} "
        f"--partitions {wanted}"
        + _reconfigure(config, topic, wanted_settings(config, replication[role])[role])
        for role, topic in names.items()
        if len(layout[role]) < wanted
    )
    raise ConfigError(
        f"{problem}. A broker makes such a topic by itself when a producer, or an earlier "
        f"unlearnd, names one that does not exist. To mend it and keep its events, run:{commands}"
    )


async def _has_a_journal(cluster: Cluster, partitions: int) -> bool:
    journal = [TopicPartition(cluster.topics.journal, p) for p in range(partitions)]
    async with cluster.consumer(isolation_level="read_uncommitted") as consumer:
        return any((await consumer.end_offsets(journal)).values())


def _warn_of_few_replicas(
    config: Config, names: Mapping[str, str], replication: Mapping[str, int], brokers: int
) -> None:
    wanted = config.kafka.replication or min(_USUAL_REPLICATION, brokers)
    if weak := [f"{names[role]} has {n}" for role, n in replication.items() if n < wanted]:
        log.warning(
            "topics should have %d replicas, but %s, so losing one broker can lose or stop "
            "acknowledged events. Add replicas with kafka-reassign-partitions.sh, and with three "
            "set min.insync.replicas=2; or set kafka.replication to what you mean to have",
            wanted,
            ", ".join(weak),
        )


def _reconfigure(config: Config, topic: str, settings: Mapping[str, str]) -> str:
    return (
        f"\n  kafka-configs.sh --bootstrap-server {config.kafka.brokers} --alter --topic {topic} "
        f"--add-config {','.join(f'{key}={value}' for key, value in settings.items())}"
    )


async def _find_or_create(admin: Any, names: dict[str, str], config: Config) -> Layout:
    # We ask for three and settle for fewer, since a broker that is down can still take a replica.
    replication = config.kafka.replication or _USUAL_REPLICATION
    while True:
        described = {t["topic"]: t for t in await admin.describe_topics(list(names.values()))}
        absent = [role for role, topic in names.items() if described[topic]["error_code"]]
        if not absent:
            return {role: described[topic]["partitions"] for role, topic in names.items()}
        wanted = wanted_settings(config, replication)
        topics = [
            NewTopic(names[role], config.kafka.partitions, replication, topic_configs=wanted[role])
            for role in absent
        ]
        for topic, code, message in (await admin.create_topics(topics)).topic_errors:
            too_many = code == InvalidReplicationFactorError.errno
            if too_many and replication > 1 and not config.kafka.replication:
                replication -= 1
                break
            if code == TopicAuthorizationFailedError.errno:
                raise ConfigError(f"may neither see nor create the topic {topic}; {_ASK}")
            if for_code(code).retriable:
                raise for_code(code)
            if code not in (0, TopicAlreadyExistsError.errno):
                fix = "start more brokers, or lower kafka.replication" if too_many else _ASK
                cause = (message or for_code(code).__name__).rstrip(".")
                raise ConfigError(f"cannot create the topic {topic}: {cause}; {fix}")
            if code == 0:
                _report_creation(config, topic, replication)
        await asyncio.sleep(0.1)


def _report_creation(config: Config, topic: str, replication: int) -> None:
    if replication == 2 and not config.kafka.replication:
        log.warning(
            "created %s with 2 replicas and min.insync.replicas=1, since the cluster knows only "
            "two brokers; set kafka.replication to insist on a number",
            topic,
        )
    else:
        log.info("created %s, with replication %d", topic, replication)


async def _broker_delays(admin: Any, brokers: list[int], config: Config) -> tuple[float, ...]:
    """The cleaner's pause, the retention check's period, and the time until its first run.

    Each is that of the slowest broker that answers.
    """
    found, silences = [], []
    for node in brokers:
        try:
            found.append(await _settings(admin, ConfigResourceType.BROKER, str(node)))
        except KafkaError as error:
            silences.append(error)
    if silences and not found:
        raise silences[0]
    readable = [settings for settings in found if settings]
    if any(settings.get("log.cleaner.enable") == "false" for settings in readable):
        raise ConfigError("a broker has log.cleaner.enable=false, and so can never erase")

    def delay(setting: str, key: str) -> float:
        if values := [int(value) for settings in readable if (value := settings.get(setting))]:
            return max(values) / 1000
        if (given := getattr(config.kafka, key)) is None:
            raise ConfigError(
                f"may not read the broker's {setting}; ask for its value, and give it as {key} "
                "under [kafka]"
            )
        return seconds(given)

    usual = Delays.first_retention_check * 1000  # a broker shows this one only if it is set
    first_checks = [float(s.get("log.initial.task.delay.ms") or usual) for s in readable]
    return (
        delay("log.cleaner.backoff.ms", "cleaner_backoff"),
        delay("log.retention.check.interval.ms", "retention_check_interval"),
        max(first_checks, default=usual) / 1000,
    )


async def _settings(admin: Any, kind: Any, name: str) -> dict[str, str | None] | None:
    error, settings = await settings_of(admin, kind, name)
    if error == UnknownTopicOrPartitionError.errno:  # this broker has yet to hear of a new topic
        raise UnknownTopicOrPartitionError
    return None if error else settings
