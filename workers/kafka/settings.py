"""The topic settings that durability and erasure need, and how long erasure takes with them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass

from unlearnd.schemas.config import Config
from unlearnd.schemas.errors import ConfigError
from unlearnd.schemas.times import seconds
from unlearnd.schemas.topics import Topics
from unlearnd.workers.catalog import REJECTIONS_KEPT

Settings = Mapping[str, Mapping[str, str]]  # by the topic's role: "events", "journal", …

# Seconds. A replica that is away for longer misses deletions, which a restore and erasure then
# mend. Kafka keeps each commit's marker for as long, and every restore has to read past those.
JOURNAL_TOMBSTONES_KEPT = 14 * 86400

_MESSAGE_BYTES = 1_048_588  # Kafka's default
_DELAYS = ("segment.ms", "max.compaction.lag.ms", "file.delete.delay.ms")
_AT_LEAST = {
    "max.message.bytes": _MESSAGE_BYTES,
    "delete.retention.ms": 1,  # each restore is timed against it
    "min.insync.replicas": 0,  # depends on the replication; see `faults`
}
# Settings that put copies in an object store, out of our reach, and the values that do not.
_REMOTE_COPIES = {
    "remote.storage.enable": ("false",),  # Apache Kafka, Amazon MSK, Aiven
    "confluent.tier.enable": ("false",),
    "diskless.enable": ("false",),  # Aiven
    "redpanda.remote.write": ("false",),
    "redpanda.remote.read": ("false",),  # alone, it still serves what was uploaded before
    "redpanda.storage.mode": ("local", "unset"),
    "redpanda.cloud_topic.enabled": ("false",),
    "redpanda.iceberg.mode": ("disabled",),
}
_ENDLESS = str(2**63 - 1)
# Not every broker has these, and no statement rests on them: compaction is confirmed by reading.
_MAY_BE_HIDDEN = {
    "max.message.bytes",
    "min.insync.replicas",
    "unclean.leader.election.enable",
    "min.compaction.lag.ms",
}


def wanted_settings(config: Config, replication: int = 3) -> Settings:
    erase_within = seconds(config.erase_within)
    roll = str(int(erase_within * 100))
    durable = {
        "max.message.bytes": str(_MESSAGE_BYTES),
        "min.insync.replicas": str(min(2, max(replication - 1, 1))),
        "unclean.leader.election.enable": "false",
    }
    kept = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
    erasable = {
        "message.timestamp.type": "LogAppendTime",  # segments age by timestamps
        "segment.ms": roll,
        "file.delete.delay.ms": str(int(min(erase_within / 30, 60) * 1000)),
    }
    compacted = {
        "cleanup.policy": "compact",
        "min.compaction.lag.ms": "0",
        "max.compaction.lag.ms": roll,
        "delete.retention.ms": "86400000",
    }
    tombstones = {"delete.retention.ms": str(JOURNAL_TOMBSTONES_KEPT * 1000)}
    return {
        "events": durable | kept | erasable,
        "journal": durable | compacted | erasable | tombstones,
        "models": durable | compacted | erasable,
        "receipts": durable | kept,
        "rejected": {"cleanup.policy": "delete", "retention.ms": str(REJECTIONS_KEPT * 1000)},
    }


def wanted_acls(config: Config) -> list[tuple[str, str, bool, tuple[str, ...]]]:
    """What a worker must be allowed: the kind of resource, its name or prefix, and operations."""
    prefix = config.kafka.prefix
    acls = [
        ("topic", f"{prefix}.", True, ("Read", "Write", "DescribeConfigs")),
        ("topic", Topics.under(prefix).events, False, ("Delete",)),
        ("group", prefix, True, ("Read",)),
        ("transactional-id", f"{prefix}.", True, ("Write",)),
    ]
    feeds = sorted({model.source.topic for model in config.models.values() if model.source})
    return acls + [("topic", topic, False, ("Read", "DescribeConfigs")) for topic in feeds]


def with_hidden_settings(
    config: Config, actual: Mapping[str, Mapping[str, str | None]]
) -> Settings:
    """The topics' settings as a broker described them, with all that a promise rests on.

    Those of `_MAY_BE_HIDDEN` can still be absent. No value is None.
    """
    completed = {}
    for role, topic in asdict(Topics.under(config.kafka.prefix)).items():
        shown = {key: value for key, value in actual[role].items() if value}
        shown |= {key: _ENDLESS for key in _DELAYS if shown.get(key) == "-1"}  # means "never"
        for key in wanted_settings(config)[role]:
            if key not in shown and key not in _MAY_BE_HIDDEN and role != "rejected":
                shown[key] = _stand_in(config, topic, key)
        completed[role] = shown
    return completed


def _stand_in(config: Config, topic: str, key: str) -> str:
    if key != "file.delete.delay.ms":
        raise ConfigError(
            f"the broker does not show the {key} of {topic}, and erasure cannot be promised "
            "without it; set it on the topic as `unlearnd topics` prints it. If it stays hidden, "
            "this cluster cannot be used"
        )
    if config.kafka.file_delete_delay is None:
        raise ConfigError(
            f"the broker does not show the {key} of {topic}; ask how long a removed segment stays "
            "on its disks, and give it as file_delete_delay under [kafka]"
        )
    return str(math.ceil(seconds(config.kafka.file_delete_delay) * 1000))


@dataclass(frozen=True)
class Delays:
    """Seconds that the broker takes over each part of erasure, by its actual settings."""

    heartbeat: float
    roll: float  # until an append starts a new segment, and the cleaner must take the old one
    cleaner_backoff: float
    retention_check: float
    file_delete: float
    tombstones_kept: float
    first_retention_check: float = 30.0  # after a broker starts

    @classmethod
    def of(
        cls, actual: Settings, erase_within: float, cleaner_backoff: float, retention_check: float
    ) -> "Delays":
        def longest(key: str, *roles: str) -> float:
            return max(int(actual[role][key]) for role in roles) / 1000

        compacted = ("journal", "models")
        return cls(
            heartbeat=min(erase_within / 40, 60),
            roll=max(longest("segment.ms", "events"), longest("max.compaction.lag.ms", *compacted)),
            cleaner_backoff=cleaner_backoff,
            retention_check=retention_check,
            file_delete=longest("file.delete.delay.ms", "events", *compacted),
            tombstones_kept=longest("delete.retention.ms", "journal"),
        )

    @property
    def total(self) -> float:
        broker = max(self.cleaner_backoff, self.retention_check)
        return self.roll + 4 * self.heartbeat + broker + self.file_delete


def faults(
    config: Config, actual: Settings, replication: Mapping[str, int], too_slow: bool
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each topic that could lose data or miss `erase_within`, with the settings that mend it."""
    for role, topic in asdict(Topics.under(config.kafka.prefix)).items():
        if role == "rejected":  # for operators only, and free of values
            continue
        fixes = {}
        for key, wanted in wanted_settings(config, replication[role])[role].items():
            found = actual[role].get(key, wanted)
            if key in _DELAYS:
                wrong = too_slow and int(found) > int(wanted)
            elif key in _AT_LEAST:
                wrong = int(found) < (_AT_LEAST[key] or int(wanted))
            else:
                wrong = found != wanted
            if wrong:
                fixes[key] = wanted
        if role != "receipts":
            fixes |= _stop_remote_copies(actual[role])
        if fixes:
            yield topic, fixes


def _stop_remote_copies(settings: Mapping[str, str]) -> dict[str, str]:
    fixes = {
        key: harmless[0]
        for key, harmless in _REMOTE_COPIES.items()
        if settings.get(key, harmless[0]).lower() not in harmless
    }
    if "remote.storage.enable" in fixes and "remote.log.delete.on.disable" in settings:
        fixes["remote.log.delete.on.disable"] = "true"  # Kafka takes the one only with the other
    return fixes
