"""What a driver tells the machine. A job's result, `JobDone`, is in `jobs.py`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from unlearnd.engine.erasure import Round
from unlearnd.engine.jobs import JobDone
from unlearnd.engine.message import Message


class Now(NamedTuple):
    """The time by three clocks, in seconds."""

    wall: float  # the system's clock, which receipts and deadlines go by
    trusted: float  # the same, less any jump ahead; no suppression ends before this says so
    uptime: float  # counts from any point, and never jumps


class EventsArrived(NamedTuple):
    messages: Sequence[Message]
    ticket: Any  # comes back in an `Acknowledge` once the events are durable


class CommitWanted(NamedTuple):
    """Asks for an `Acknowledge` once all that was applied so far is durable."""

    ticket: Any
    delete_again: Sequence[bytes] = ()  # keys of deleted records that a replica still holds


class StoresPurged(NamedTuple):
    round: Round
    stores: tuple[str, ...]  # their names, for the statement


class CommitDone:
    """The latest `Commit` is durable. If one fails, the driver discards the machine instead."""


class TimePassed:
    """The time that `WakeAfter` asked for has passed."""


class LogEnded:
    """No event will follow, so a model without privacy need not wait for `publish_every`."""


Input = EventsArrived | CommitWanted | CommitDone | JobDone | StoresPurged | TimePassed | LogEnded
