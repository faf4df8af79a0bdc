"""Makes the topics if it may, and refuses to run on any that would break a promise."""

import asyncio
from dataclasses import asdict
from typing import Any

from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import (
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    for_code,
)

from unlearnd.client.kafka.cluster import TIMEOUT, Cluster
from unlearnd.schemas.config import Config
from unlearnd.schemas.errors import ConfigError
from unlearnd.schemas.times import seconds, spell
from unlearnd.workers.kafka.settings import Delays, faults, wanted_settings

_ASK = "`unlearnd topics` prints what to ask of whoever runs the cluster"


async def prepare_topics(cluster: Cluster, config: Config) -> Delays:
    names = asdict(cluster.topics)
    erase_within = seconds(config.erase_within)
    async with cluster.admin() as admin:
        brokers = [broker["node_id"] for broker in (await admin.describe_cluster())["brokers"]]
        backoff, check = await _broker_delays(admin, brokers, config)
        # First, so that no topic is made for a deadline that the broker could never meet.
        _require_time(Delays.of(wanted_settings(config), erase_within, backoff, check), config)
        layout = await _find_or_create(admin, names, config, replication=min(3, len(brokers)))
        actual = {}
        for role, topic in names.items():
            if (found := len(layout[role])) != config.kafka.partitions:
                raise ConfigError(
                    f"the topic {topic} has {found} partitions, and the config asks for "
                    f"{config.kafka.partitions}; all five topics and kafka.partitions must agree"
                )
            if (settings := await _settings(admin, ConfigResourceType.TOPIC, topic)) is None:
                raise ConfigError(f"may not read the settings of {topic}; {_ASK}")
            actual[role] = settings

    delays = Delays.of(actual, erase_within, backoff, check)
    replication = {role: len(partitions[0]["replicas"]) for role, partitions in layout.items()}
    fixes = [
        f"\n  kafka-configs.sh --bootstrap-server {config.kafka.brokers} --alter --topic {topic} "
        f"--add-config {','.join(f'{key}={value}' for key, value in settings.items())}"
        for topic, settings in faults(config, actual, replication, delays.total > erase_within / 2)
    ]
    if fixes:
        raise ConfigError(
            "topic settings would lose data or break erase_within; run:" + "".join(fixes)
        )
    _require_time(delays, config)
    return delays


def _require_time(delays: Delays, config: Config) -> None:
    if delays.total > seconds(config.erase_within) / 2:
        raise ConfigError(
            f"this broker needs {spell(delays.total)} to erase, over half of erase_within = "
            f'"{config.erase_within}"; raise erase_within, or lower the broker\'s '
            f"log.retention.check.interval.ms ({spell(delays.retention_check)}) and "
            f"log.cleaner.backoff.ms ({spell(delays.cleaner_backoff)})"
        )


async def _find_or_create(
    admin: Any, names: dict[str, str], config: Config, replication: int
) -> dict[str, list[Any]]:
    """Each topic's partitions."""
    wanted = wanted_settings(config, replication)
    async with asyncio.timeout(TIMEOUT):
        while True:
            described = {t["topic"]: t for t in await admin.describe_topics(list(names.values()))}
            absent = [role for role, topic in names.items() if described[topic]["error_code"]]
            if not absent:
                return {role: described[topic]["partitions"] for role, topic in names.items()}
            partitions = config.kafka.partitions
            topics = [
                NewTopic(names[role], partitions, replication, topic_configs=wanted[role])
                for role in absent
            ]
            for topic, code, message in (await admin.create_topics(topics)).topic_errors:
                if code == TopicAuthorizationFailedError.errno:
                    raise ConfigError(f"may neither see nor create the topic {topic}; {_ASK}")
                if code not in (0, TopicAlreadyExistsError.errno):
                    cause = message or for_code(code).__name__
                    raise ConfigError(f"cannot create the topic {topic}: {cause}; {_ASK}")
            await asyncio.sleep(0.1)


async def _broker_delays(admin: Any, brokers: list[int], config: Config) -> tuple[float, float]:
    """The cleaner's pause and the retention check's period, on the slowest broker."""
    found = [await _settings(admin, ConfigResourceType.BROKER, str(node)) for node in brokers]
    readable = [settings for settings in found if settings]
    if any(settings.get("log.cleaner.enable") == "false" for settings in readable):
        raise ConfigError("a broker has log.cleaner.enable=false, and so can never erase")

    def delay(setting: str, key: str) -> float:
        if values := [int(settings[setting]) for settings in readable if setting in settings]:
            return max(values) / 1000
        if (given := getattr(config.kafka, key)) is None:
            raise ConfigError(
                f"may not read the broker's {setting}; ask for its value, and give it as {key} "
                "under [kafka]"
            )
        return seconds(given)

    return (
        delay("log.cleaner.backoff.ms", "cleaner_backoff"),
        delay("log.retention.check.interval.ms", "retention_check_interval"),
    )


async def _settings(admin: Any, kind: Any, name: str) -> dict[str, str] | None:
    [response] = await admin.describe_configs([ConfigResource(kind, name)])
    [(error, _, _, _, entries)] = response.resources
    return None if error else {entry[0]: entry[1] for entry in entries}
