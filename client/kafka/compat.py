"""Where we reach into aiokafka 0.14, which is pinned for that reason too.

The others are `connection.py`, `tokens.py` and, among the workers, `offsets.py`, `replicas.py` and
`faust_app.py`.
"""

import re
import time
from collections.abc import Iterable, Iterator
from typing import Any

from aiokafka import TopicPartition, client, conn
from aiokafka.consumer.fetcher import READ_UNCOMMITTED, PartitionRecords
from aiokafka.errors import ProducerClosed, for_code
from aiokafka.producer import sender
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record import MemoryRecords
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

from unlearnd.client.kafka.connection import Connection

CLIENT_ID = "unlearnd"
_OURS = re.compile(CLIENT_ID + r"(-[0-9a-f]{12})?")  # a group member adds a digest of its config
_FETCH_BYTES = 2**20
Record = tuple[bytes | None, bytes | None, list[tuple[str, bytes]]]  # key, value, headers
_wrapped_record = PartitionRecords._consumer_record


def bare(value: bytes | None) -> bytes | None:
    """A marker. A consumer with this `value_deserializer` gets the parser's own records.

    Those are quicker than a `ConsumerRecord`, but have no topic, partition or sizes.
    """
    return value


def _consumer_record(self: Any, tp: TopicPartition, record: Any) -> Any:
    return record if self._value_deserializer is bare else _wrapped_record(self, tp, record)


def _contains_abort_marker(self: Any, batch: Any) -> bool:
    """The log cleaner may leave an empty control batch, on which aiokafka raises."""
    marker = next(batch, None)
    return marker is not None and bool(ControlRecord.parse(marker.key) == ABORT_MARKER)


async def _create_conn(host: str, port: int, **settings: Any) -> Any:
    """A program's own clients keep aiokafka's connections."""
    if not _OURS.fullmatch(settings["client_id"]):
        return await conn.create_conn(host, port, **settings)
    connection = Connection(host, port, **settings)
    await connection.connect()
    return connection


def patch_aiokafka() -> None:
    client.create_conn = _create_conn
    PartitionRecords._contains_abort_marker = _contains_abort_marker
    PartitionRecords._consumer_record = _consumer_record
    # The pause while the previous transaction's markers are written; 20 ms by default.
    sender.BACKOFF_OVERRIDE = 0.002


def record_batches(producer: Any, records: Iterable[Record]) -> Iterator[Any]:
    """A batch's own `append` is slower, since it looks for serializers for each record."""
    batch, now = producer.create_batch(), int(time.time() * 1000)
    for key, value, headers in records:
        while batch._builder.append(batch._relative_offset, now, key, value, headers) is None:
            yield batch
            batch = producer.create_batch()
        batch._relative_offset += 1
    if batch.record_count():
        yield batch


async def abandon(producer: Any) -> None:
    """Close a producer without the flush of `stop`, which never ends while the broker is away."""
    producer._closed = True
    if task := producer._sender.sender_task:
        task.cancel()
    producer._message_accumulator.fail_all(ProducerClosed())  # or its senders would wait on
    await producer.client.close()


def network_of(kafka_client: Any) -> Any:
    """The layer that knows the brokers, and sends any request to any of them."""
    return getattr(kafka_client, "client", None) or kafka_client._client


async def fetch_from(
    network: Any, node: int, tp: TopicPartition, offset: int
) -> tuple[list[Any], int]:
    """Records of one broker's own copy, and the offset after them. Followers allow it since 2.4."""
    wanted = [(tp.topic, [(tp.partition, offset, _FETCH_BYTES)])]
    answer = await network.send(node, FetchRequest(100, 1, _FETCH_BYTES, READ_UNCOMMITTED, wanted))
    if error := getattr(answer, "error_code", 0):
        raise for_code(error)
    if not answer.topics:  # a quota has held the answer back
        return [], offset
    [(_, [(_, error, *_, data)])] = answer.topics
    if error:
        raise for_code(error)
    batches = MemoryRecords(data or b"")
    records = PartitionRecords(tp, batches, None, offset, None, None, True, READ_UNCOMMITTED)
    return list(records), records.next_fetch_offset
