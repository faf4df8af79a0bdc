"""What the journal stores: JSON values under keys of the form KIND/MODEL/SUFFIX."""

from typing import Any, Literal

import msgspec

from unlearnd.schemas.config import ModelConfig
from unlearnd.schemas.outputs import Guarantee

JOURNAL_FORMAT = 2  # 1 hashed ids and subjects as they were typed, and 2 their canonical forms

SHARD = b"shard"  # ShardHeader
DEFINITION = b"definition"  # Definition
LAYOUT = b"layout"  # Layout, for a model in parts
LEDGER = b"ledger"  # ModelLedger
RELEASE = b"release"  # the latest version, as published
RECORD = b"record"  # StoredRecord, by the keyed hash of its id
MARK = b"mark"  # Mark, by the keyed hash of an id or a subject
REQUEST = b"request"  # OpenRequest, by its number

EVERY_MODEL = "*"


def journal_key(kind: bytes, model: str = EVERY_MODEL, suffix: bytes = b"") -> bytes:
    return b"%b/%b/%b" % (kind, model.encode(), suffix)


def split_key(key: bytes) -> tuple[bytes, str, bytes]:
    kind, model, suffix = key.split(b"/", 2)
    return kind, model.decode(), suffix


class ShardHeader(msgspec.Struct):
    format: int
    fingerprint: str  # of the hash key
    partitions: int
    position: int  # the next input offset
    added: dict[int, int] = {}  # the same for partitions that the events topic gained later
    expired_to: float | None = None  # marks that end later than this are still stored
    upgraded: bool = False  # from format 1, whose records and marks may remain
    ignore_case: bool = False


class Definition(msgspec.Struct, frozen=True):
    """The config that a model's records were stored under."""

    config: ModelConfig
    guarantee: Guarantee


class Layout(msgspec.Struct, frozen=True):
    """What decides an id's part, and whether any part may rely on that."""

    parts: int
    ignore_case: bool
    filled: bool = False  # there were adds since the last drop
    suppresses: bool = False  # there were deletions


class StoredRecord(msgspec.Struct, array_like=True):
    subject: bytes | None
    values: dict[str, Any]  # declared columns only, as sent
    # The hashes of other spellings, by which a receipt of format 1 knows the record.
    id_aliases: tuple[bytes, ...] | None = None  # None: it is itself of format 1
    subject_aliases: tuple[bytes, ...] = ()


class Mark(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A suppression."""

    until: float | None = None  # None is for good
    feed: bool = False  # only a change feed or a sync asked for it


class OpenRequest(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """The fields of a receipt that are known before the version that it will name is out."""

    op: Literal["delete", "forget", "drop"]
    request: str
    target: str | None
    removed: int
    received_at: float
    erase_by: float
    suppressed_until: str | None = None
    unattributed: int | None = None
    models: tuple[str, ...] | None = None
    nonce: str | None = None
    repeats: str | None = None
    aliases: tuple[str, ...] = ()
    as_typed: int = 0
    feed: bool = False
    actor: str | None = None


class PendingErasure(msgspec.Struct):
    """Deletions that are not yet physically erased."""

    since: float  # when the oldest was received
    erase_by: float
    version: int  # the first version without them
    sequence: int = 0  # the last of their receipts


class Census(msgspec.Struct, frozen=True):
    """What the journal held of a model when its ledger was written."""

    records: int
    digest: str  # of their ids and values, in hex
    requests: int  # that wait for their receipts


class ModelLedger(msgspec.Struct, kw_only=True):
    version: int = 0  # the latest published
    promised: int = 0  # the latest that a receipt or an open request relies on
    released_at: float = 0.0
    wanted: int = 0  # these two counters of format 1 now hold `owed_at_restart`
    served: int = 0
    dropped: bool = False  # since the latest version began
    dropped_at: float = 0.0
    periodic: bool = False  # a private model's `publish_every` is running
    spent: int = 0  # releases of the privacy budget
    requests_opened: int = msgspec.field(default=0, name="opened")
    sequence: int = 0  # the latest receipt
    erased_through: int = 0  # the latest receipt that a statement covers
    erasures: list[PendingErasure] = msgspec.field(default_factory=list, name="debts")
    census: Census | None = None
    routed_to: int = 0  # a part has seen all that its router read before this offset
    declared_at: dict[str, float] = {}  # when each column joined the config
    # When each column left the config, until its values are erased.
    removed_at: dict[str, float] = msgspec.field(default_factory=dict, name="leftovers")

    @property
    def owed_at_restart(self) -> bool:
        """Whether a restart makes a version at once."""
        return self.wanted > self.served

    @owed_at_restart.setter
    def owed_at_restart(self, owed: bool) -> None:
        self.wanted = self.served + owed
