"""What each message of a table's feed means for one model.

A row's id comes from the message's key, which is all that a delete is sure to hold. So no row is
learned unless its delete could be followed.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import msgspec

from unlearnd.schemas.config import ModelConfig
from unlearnd.schemas.errors import RecordError
from unlearnd.schemas.events import MAX_EVENT_BYTES, Add, BadEvent, Delete, Drop, check_size
from unlearnd.schemas.outputs import FORMAT, Rejection
from unlearnd.schemas.times import stamp
from unlearnd.streams.debezium.changes import Change, Moment, read_change, read_key
from unlearnd.streams.debezium.columns import Column
from unlearnd.streams.debezium.converters import (
    SET_THE_REGISTRY,
    Decoder,
    Unreadable,
    decode,
    is_avro,
)
from unlearnd.streams.debezium.documents import read_document_key
from unlearnd.streams.debezium.keys import FeedKey, read_id, read_subject
from unlearnd.streams.debezium.rows import Row

_encode = msgspec.json.Encoder().encode
_LONGEST_ID = MAX_EVENT_BYTES // 100
_REMEMBERED_DELETES = 100_000
_SET_THE_KEY = "give the table a primary key, or set message.key.columns in the connector"


class FeedMessage(NamedTuple):
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None


@dataclass(repr=False)  # a repr would put record values into logs
class Translation:
    events: list[bytes] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    absent: set[str] = field(default_factory=set)  # features that some row had no column for
    truncations: list[FeedMessage] = field(default_factory=list)
    # By partition, the offset of a message that must come again, with all that follow it, and why.
    held: dict[int, tuple[int, Unreadable]] = field(default_factory=dict)


class Translator:
    """`check` raises `RecordError` for a record that the model would refuse.

    `floor` is for a topic with several partitions, which have no order among them. It is when the
    connector sent the latest truncation. Rows that were sent no later are skipped: a tie may be
    from before it. The caller sets it for such a topic, to 0 if there has been no truncation.
    None turns this off.

    The caller adds to `decoders` each Avro schema that a translation was held for.
    """

    def __init__(
        self,
        model: str,
        config: ModelConfig,
        check: Callable[[Mapping[str, Any]], object],
        floor: int | None = None,
    ) -> None:
        assert config.source is not None
        self.floor = floor
        self.decoders: dict[int, Decoder] = {}
        self._model = model
        self._check = check
        self._source = source = config.source
        self._decode = partial(decode, decoders=self.decoders if source.registry else None)
        self._id = config.id
        self._subject = Column(config.subject, source) if config.subject else None
        self._features = [(c := Column(f.name, source), c.reader(f)) for f in config.columns]
        label, classes = Column(config.label.column, source), config.label.classes
        self._label = label, label.category_reader(classes) if classes else label.number
        self._just_deleted: dict[int, int] = {}  # by partition, the hash of a key
        self._deleted_at: OrderedDict[int, Moment] = OrderedDict()  # by the same hash

    def translate(self, messages: Iterable[FeedMessage], now: float) -> Translation:
        """Messages must come in their partitions' order, from one call to the next too."""
        translation = Translation()
        for message in messages:
            if message.partition in translation.held:
                continue
            try:
                self._follow(message, translation)
            except Unreadable as why:
                translation.held[message.partition] = message.offset, why
            except (BadEvent, RecordError) as error:
                rejection = self.reject(message, error.code, str(error), now)
                op = "delete" if self._is_deletion(message) else None
                translation.rejections.append(msgspec.structs.replace(rejection, op=op))
        return translation

    def reject(self, message: FeedMessage, code: str, reason: str, now: float) -> Rejection:
        return Rejection(
            format=FORMAT,
            code=code,
            reason=reason,
            model=self._model,
            request=self._request(message),
            partition=message.partition,
            offset=message.offset,
            index=0,
            received_at=stamp(now),
        )

    def _follow(self, message: FeedMessage, out: Translation) -> None:
        # A bad value under a readable key still deletes its row, so only other messages wait.
        if not self._source.registry and is_avro(message.key or message.value):
            raise Unreadable(f"it {SET_THE_REGISTRY}")
        just_deleted = self._just_deleted.pop(message.partition, None)
        change = Change("upsert")  # what a value that cannot be read is taken for
        try:
            change = self._change_of(message)
            if change.kind in ("insert", "upsert") and not self._is_gone(message, change):
                out.events.append(self._add(message, change.row, out))
        except (BadEvent, RecordError):
            if change.kind == "upsert":  # or the row's old values would stay learned
                with suppress(BadEvent, RecordError):
                    out.events.append(self._delete(message, change.row))
            raise
        if change.kind == "delete":
            out.events.append(self._delete(message, change.row))
            self._remember_delete(message, change)
        elif change.kind == "tombstone" and just_deleted != hash(message.key):
            out.events.append(self._delete(message, change.row))
        elif change.kind == "truncate" and not self._is_truncated(change):
            out.events.append(_encode(Drop(model=self._model, request=self._request(message))))
            if self.floor is not None and change.sent_at:
                self.floor = change.sent_at
                out.truncations.append(message)

    def _is_deletion(self, message: FeedMessage) -> bool:
        with suppress(BadEvent, RecordError):
            return self._change_of(message).kind in ("delete", "tombstone")
        return False

    def _change_of(self, message: FeedMessage) -> Change:
        return read_change(self._decode(message.value, "value"), self._source.of_documents)

    def _remember_delete(self, message: FeedMessage, change: Change) -> None:
        key = self._just_deleted[message.partition] = hash(message.key)
        if change.made_at:
            known = self._deleted_at.pop(key, change.made_at)
            self._deleted_at[key] = known if change.made_at.precedes(known) else change.made_at
            if len(self._deleted_at) > _REMEMBERED_DELETES:
                self._deleted_at.popitem(last=False)

    def _is_gone(self, message: FeedMessage, change: Change) -> bool:
        """A connector that crashed repeats itself, and must not bring back a deleted row."""
        deleted_at = self._deleted_at.get(hash(message.key))
        repeated = bool(deleted_at and change.made_at and change.made_at.precedes(deleted_at))
        return repeated or self._is_truncated(change)

    def _is_truncated(self, change: Change) -> bool:
        return bool(self.floor and change.sent_at and change.sent_at <= self.floor)

    def _add(self, message: FeedMessage, row: Row, out: Translation) -> bytes:
        id = self._id_of(self._key_of(message))
        if id.doubt:
            raise id.doubt
        record, keep = {}, []
        for column, reader in self._features:
            if column.name not in row.values:
                out.absent.add(column.name)
            elif column.is_unavailable(row):
                keep.append(column.name)
            elif (value := column.read(row, reader)) is not None:
                record[column.name] = value
        label, reader = self._label
        record[label.name] = label.read(row, reader)
        self._check(record)
        subject = self._subject_of(row)
        add = Add(
            model=self._model,
            id=id.text,
            former_id=id.former,
            subject=subject.text if subject else None,
            former_subject=subject.former if subject else None,
            record=record,
            keep=tuple(keep),
            feed=True,
            request=self._request(message),
        )
        check_size(event := _encode(add))
        return event

    def _delete(self, message: FeedMessage, old: Row) -> bytes:
        key = self._key_of(message)
        id = self._id_of(old if self._id and not key.values and self._id in old.values else key)
        request = self._request(message)
        return _encode(
            Delete(model=self._model, id=id.text, former_id=id.former, feed=True, request=request)
        )

    def _key_of(self, message: FeedMessage) -> Row:
        key = self._decode(message.key, "key")
        if self._source.of_documents:
            return read_document_key(read_key(key, "id"))
        return read_key(key, self._id or "")

    def _id_of(self, key: Row) -> FeedKey:
        if not key.values:
            raise BadEvent("bad_event", f"the message has no key to delete by: {_SET_THE_KEY}")
        if self._id and self._id not in key.values:
            raise RecordError(
                self._id,
                "is the id but is not in the message's key, so a delete would not hold it: make "
                "id the primary key, or set message.key.columns in the connector",
            )
        columns = [Column(name, self._source) for name in ([self._id] if self._id else key.values)]
        id = read_id(columns, key)
        if not 0 < len(id.text) <= _LONGEST_ID:
            raise BadEvent("bad_event", f"the key must take 1 to {_LONGEST_ID:,} characters")
        return id

    def _subject_of(self, row: Row) -> FeedKey | None:
        if (column := self._subject) is None:
            return None
        if column.name not in row.values or column.is_unavailable(row):
            raise RecordError(
                column.name,
                "is the subject but is not in the row, so `forget` would miss it: correct subject, "
                "or have the connector include the column",
            )
        return read_subject(column, row)

    def _request(self, message: FeedMessage) -> str:
        return f"{request_prefix(self._source.topic)}{message.partition}/{message.offset}"


def request_prefix(topic: str) -> str:
    """A topic's name may be almost as long as a whole request."""
    return f"{topic[:200]}/"
