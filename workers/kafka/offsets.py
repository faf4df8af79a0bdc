"""Asks for a group's offsets, and fails rather than give an answer that only looks like one.

aiokafka's own call drops the response's error, so a coordinator that is loading or has moved seems
to know no offsets. It also gives old offsets while a transaction is committing new ones.
"""

from collections import defaultdict
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import for_code
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.commit import OffsetFetchRequest_v3
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    TaggedFields,
)

_TEXT = CompactString("utf-8")
_TAGS = ("tags", TaggedFields)


class _StableResponse(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 9, 7
    _PARTITIONS = CompactArray(
        ("partition", Int32),
        ("offset", Int64),
        ("leader_epoch", Int32),
        ("metadata", _TEXT),
        ("error_code", Int16),
        _TAGS,
    )
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("topics", CompactArray(("topic", _TEXT), ("partitions", _PARTITIONS), _TAGS)),
        ("error_code", Int16),
        _TAGS,
    )


class _StableRequest(RequestStruct):  # type: ignore[misc]
    """OffsetFetch as Kafka takes it since 2.5."""

    API_KEY, API_VERSION, FLEXIBLE_VERSION = 9, 7, True
    RESPONSE_TYPE = _StableResponse
    SCHEMA = Schema(
        ("group", _TEXT),
        ("topics", CompactArray(("topic", _TEXT), ("partitions", CompactArray(Int32)), _TAGS)),
        ("require_stable", Boolean),
        _TAGS,
    )


class _OffsetFetch(Request[OffsetFetchRequest_v3 | _StableRequest]):  # type: ignore[misc]
    API_KEY = 9

    def __init__(self, group: str, partitions: list[TopicPartition]) -> None:
        self._group = group
        self._topics: dict[str, list[int]] = defaultdict(list)
        for topic, partition in partitions:
            self._topics[topic].append(partition)

    def build(self, version: Any) -> Any:
        if version is _StableRequest:
            return version(self._group, [(*topic, {}) for topic in self._topics.items()], True, {})
        return version(self._group, list(self._topics.items()))


async def committed_offsets(
    admin: Any, group: str, partitions: list[TopicPartition]
) -> dict[TopicPartition, tuple[int, str]]:
    """The offset and its metadata, for each partition that has one."""
    coordinator = await admin.find_coordinator(group)
    response = await admin._send_request(_OffsetFetch(group, partitions), coordinator)
    answers = {
        TopicPartition(topic["topic"], answer["partition"]): answer
        for topic in response.to_object()["topics"]
        for answer in topic["partitions"]
    }
    for code in (response.error_code, *(answer["error_code"] for answer in answers.values())):
        if code:
            raise for_code(code)(f"no offsets of {group}")
    return {tp: (a["offset"], a["metadata"] or "") for tp, a in answers.items() if a["offset"] >= 0}
