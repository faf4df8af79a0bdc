"""Decodes plain events.

An event is *plain* if its keys are canonical as typed, and it has only the fields of one of the
structs below. Its record holds only declared columns, with single values and listed categories, and
is decoded straight into a struct of those.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, reduce
from operator import iadd
from typing import Any, Literal

import msgspec

from unlearnd.engine.records import MOST_COLUMNS, columns_of
from unlearnd.schemas.config import ModelConfig
from unlearnd.schemas.events import MAX_EVENT_BYTES, Delete, Name, Request
from unlearnd.schemas.features import Class
from unlearnd.schemas.json_arrays import UNREADABLE

_FIELD_NAME = re.compile(r'[^"\\\x00-\x1f]*')  # those that msgspec takes
_FIRST_MODEL = re.compile(rb'\s*\[.*?"model"\s*:\s*"([\w.-]+)"', re.DOTALL)  # only a guess
_LONGEST_ARRAY = MAX_EVENT_BYTES - 10_000  # an event may grow a little when it is encoded again
_NARROW = 32  # columns


class Row(msgspec.Struct, kw_only=True, tag_field="op", forbid_unknown_fields=True, gc=False):
    id: int | str
    subject: int | str | None = None
    request: Request | None = None
    record: Any


class AddRow(Row):
    pass


class SyncedRow(Row, kw_only=True):
    run: Name


class DeleteById(Delete, kw_only=True, forbid_unknown_fields=True):
    id: int | str
    former_id: None = None
    resume: None = None


class PlainArray(Sequence[bytes]):
    """A message whose events all have a plain shape. It was decoded whole, and never split.

    An event is encoded again only for a reader that cannot take it so.
    """

    def __init__(self, decoded: list[Row | DeleteById], size: int) -> None:
        self.decoded = decoded
        self.size = size  # of the message, in bytes

    def __len__(self) -> int:
        return len(self.decoded)

    def __getitem__(self, index: Any) -> Any:
        found = self.decoded[index]
        return list(map(as_bytes, found)) if isinstance(found, list) else as_bytes(found)

    @cached_property
    def deletes(self) -> list[DeleteById]:
        return [event for event in self.decoded if isinstance(event, DeleteById)]


class PlainDecoder:
    """Of one model's events. `one` and `array` raise one of `UNREADABLE` for any other shape."""

    def __init__(self, model: str, config: ModelConfig) -> None:
        listed = {feature.name: feature.categories for feature in config.columns}
        listed[config.label.column] = config.label.classes
        self._columns = sorted(listed)
        types = tuple((column, _value_type(listed[column])) for column in self._columns)
        event = _event_type(model, types, config.subject is not None)
        self.one = msgspec.json.Decoder(event).decode
        self.array = msgspec.json.Decoder(list[event]).decode  # type: ignore[valid-type]
        # A struct has room for every column, so a wide model's short events grow most when decoded.
        self.longest_array = _LONGEST_ARRAY * _NARROW // max(len(listed), _NARROW)

    def by_column(self, records: Sequence[Any]) -> dict[str, list[Any]]:
        cells = reduce(iadd, map(msgspec.structs.astuple, records), list[Any]())
        width = len(self._columns)
        return {name: cells[place::width] for place, name in enumerate(self._columns)}


Decoders = Mapping[str, PlainDecoder]  # by model


def as_bytes(event: bytes | Row | DeleteById) -> bytes:
    return event if isinstance(event, bytes) else msgspec.json.encode(event)


def fits_a_struct(config: ModelConfig) -> bool:
    columns = columns_of(config)
    return len(columns) <= MOST_COLUMNS and all(map(_FIELD_NAME.fullmatch, columns))


def plain_array(message: bytes, decoders: Decoders) -> PlainArray | None:
    """None for any other message, and for a long one. So no event in it is too large."""
    named = _FIRST_MODEL.match(message, endpos=_LONGEST_ARRAY)
    decoder = decoders.get(named[1].decode()) if named else None
    if decoder and len(message) <= decoder.longest_array:
        with suppress(*UNREADABLE):
            return PlainArray(decoder.array(message), len(message))
    return None


def _value_type(listed: Sequence[Class] | None) -> Any:
    """A listed text is decoded to the config's own string, which spares making and hashing one."""
    if listed and all(isinstance(value, str) for value in listed):
        return Literal[(*listed, None)]
    return str | int | float | bool | None


@lru_cache(maxsize=1024)
def _event_type(model: str, columns: tuple[tuple[str, Any], ...], has_subject_column: bool) -> Any:
    """With `columns` sorted, a record's struct encodes to the same bytes as its dict."""
    names = {f"column_{place}": column for place, (column, _) in enumerate(columns)}
    values: list[Any] = [(name, kind, None) for name, (_, kind) in zip(names, columns, strict=True)]
    record = msgspec.defstruct(
        "Record", values, rename=names, omit_defaults=True, forbid_unknown_fields=True, gc=False
    )
    own: list[Any] = [("model", Literal[model])]
    # Only the general way reads a subject from the record, where the config names a column.
    row = [*own, ("record", record), *([("subject", int | str)] if has_subject_column else [])]
    kinds = ("add", AddRow, row), ("sync_row", SyncedRow, row), ("delete", DeleteById, own)
    add, sync_row, delete = (
        msgspec.defstruct(op, fields, bases=(kind,), tag=op, kw_only=True)
        for op, kind, fields in kinds
    )
    return add | sync_row | delete
