"""Where we reach into aiokafka 0.14, which is pinned for that reason too."""

from typing import Any

from aiokafka import client, conn
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import ProducerClosed
from aiokafka.producer import sender
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

from unlearnd.client.kafka.connection import Connection

CLIENT_ID = "unlearnd"


def _contains_abort_marker(self: Any, batch: Any) -> bool:
    """The log cleaner may leave an empty control batch, on which aiokafka raises."""
    marker = next(batch, None)
    return marker is not None and bool(ControlRecord.parse(marker.key) == ABORT_MARKER)


async def _create_conn(host: str, port: int, **settings: Any) -> Any:
    """A program's own clients keep aiokafka's connections."""
    if settings["client_id"].partition("/")[0] != CLIENT_ID:
        return await conn.create_conn(host, port, **settings)
    connection = Connection(host, port, **settings)
    await connection.connect()
    return connection


def patch_aiokafka() -> None:
    client.create_conn = _create_conn
    PartitionRecords._contains_abort_marker = _contains_abort_marker
    # The pause while the previous transaction's markers are written; 20 ms by default.
    sender.BACKOFF_OVERRIDE = 0.002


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
