"""Every place where we reach into aiokafka 0.14, which is pinned for that reason too."""

from typing import Any

from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.producer import sender
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord


def _contains_abort_marker(self: Any, batch: Any) -> bool:
    """The log cleaner may leave an empty control batch, on which aiokafka raises."""
    marker = next(batch, None)
    return marker is not None and bool(ControlRecord.parse(marker.key) == ABORT_MARKER)


def patch_aiokafka() -> None:
    PartitionRecords._contains_abort_marker = _contains_abort_marker
    # The pause while the previous transaction's markers are written; 20 ms by default.
    sender.BACKOFF_OVERRIDE = 0.002


async def abandon(producer: Any) -> None:
    """Close a producer without the flush of `stop`, which never ends while the broker is away."""
    producer._closed = True
    if task := producer._sender.sender_task:
        task.cancel()
    await producer.client.close()
