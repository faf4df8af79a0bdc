"""The short way for nearly every event of a load or a sync. It works by column, not by event.

An event is *plain* if its keys are canonical as typed, and it has only the fields of one of the
structs below. Its record holds only declared columns, with single values and listed categories, and
is decoded straight into a struct of those. The short way takes a plain add that is good and new, a
plain delete, and a sync's plain row that changes nothing. All else goes the general way, which
alone rejects.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from itertools import compress, repeat
from operator import iadd
from typing import Any, Literal

import msgspec

from unlearnd.engine.dataset import encode_new, record_tag
from unlearnd.engine.model import Model
from unlearnd.engine.plain_events import NewRecords, Plain, PlainDelete, UnchangedRow
from unlearnd.engine.records import MOST_COLUMNS, columns_of
from unlearnd.engine.settings import ServiceSettings
from unlearnd.engine.suppressions import Suppressions
from unlearnd.learning.learner import EncodesColumns, Learner
from unlearnd.schemas.config import ModelConfig
from unlearnd.schemas.errors import RecordError
from unlearnd.schemas.events import MAX_EVENT_BYTES, Delete, Name, Request, model_of
from unlearnd.schemas.features import Class
from unlearnd.schemas.json_arrays import UNREADABLE

_FIELD_NAME = re.compile(r'[^"\\\x00-\x1f]*')  # those that msgspec takes


class _Row(msgspec.Struct, kw_only=True, tag_field="op", forbid_unknown_fields=True, gc=False):
    id: int | str
    subject: int | str | None = None
    request: Request | None = None
    record: Any


class _Add(_Row):
    pass


class _SyncRow(_Row, kw_only=True):
    run: Name


class _Delete(Delete, kw_only=True, forbid_unknown_fields=True):
    id: int | str
    former_id: None = None
    resume: None = None


class PlainReader:
    """Reads the plain events of one whole model."""

    def __init__(
        self,
        model: Model,
        learner: Learner[Any],
        settings: ServiceSettings,
        forgotten: Suppressions,
    ) -> None:
        config = model.config
        self._model, self._name, self._held = model, model.name, model.dataset
        self._learner = learner
        self._settings = settings
        self._forgotten = forgotten
        listed = {feature.name: feature.categories for feature in config.columns}
        listed[config.label.column] = config.label.classes
        self._columns = sorted(listed)
        types = tuple((column, _value_type(listed[column])) for column in self._columns)
        self.decode = _decoder(model.name, types, config.subject is not None)

    def hash_ids(self, events: Sequence[Any]) -> list[bytes | None]:
        """None for an id that is not plain."""
        return self._settings.id_hasher.of_plain([event.id for event in events])

    def read(
        self, places: Sequence[int], ids: Sequence[bytes | None], events: Sequence[Any]
    ) -> Iterator[Plain]:
        """Any event that is left out must go the general way."""
        new, rows, held = [False] * len(ids), [False] * len(ids), self._held.ids
        earlier_ids = set()  # a new add may be applied early, but never before its own id's delete
        for n, id in enumerate(ids):
            if id is None:
                continue
            if isinstance(event := events[n], _Add):
                new[n] = id not in held and id not in earlier_ids
            elif isinstance(event, _Delete):
                yield PlainDelete(self._name, (places[n],), event, id)
            else:
                rows[n] = id in held
            earlier_ids.add(id)
        if any(new):
            yield from self._new_records(*_chosen(new, places, ids, events))
        if any(rows):
            yield from self._unchanged_rows(*_chosen(rows, places, ids, events))

    def _new_records(
        self, places: Sequence[int], ids: Sequence[bytes], adds: Sequence[_Add]
    ) -> Iterator[NewRecords]:
        subjects, stored, tags, storable = self._as_stored(adds)
        examples = self._examples([add.record for add in adds])
        good = [ok and example is not None for ok, example in zip(storable, examples, strict=True)]
        if self._model.marks_any(ids, subjects, self._forgotten):
            marked = map(self._model.is_marked, ids, subjects, repeat(self._forgotten))
            good = [ok and not mark for ok, mark in zip(good, marked, strict=True)]
        if any(good):
            columns = _chosen(good, places, ids, subjects, stored, tags, examples)
            yield NewRecords(self._name, *columns)

    def _unchanged_rows(
        self, places: Sequence[int], ids: Sequence[bytes], rows: Sequence[_SyncRow]
    ) -> Iterator[UnchangedRow]:
        subjects, _, tags, storable = self._as_stored(rows)
        columns = zip(places, ids, rows, subjects, tags, strict=True)
        for place, id, row, subject, tag in compress(columns, storable):
            if self._held.has_only(id, tag):
                yield UnchangedRow(self._name, (place,), row.run, id, subject, tag)

    def _as_stored(
        self, rows: Sequence[_Row]
    ) -> tuple[list[bytes | None], list[bytes], list[bytes], list[bool]]:
        """Their subjects' hashes, stored forms and tags, and whether each can be stored so."""
        typed = [row.subject for row in rows]
        subjects = self._settings.subject_hasher.of_plain(typed)
        stored = encode_new(subjects, [row.record for row in rows])
        storable = [
            (subject is not None or key is None) and len(data) <= MAX_EVENT_BYTES
            for key, subject, data in zip(typed, subjects, stored, strict=True)
        ]
        return subjects, stored, list(map(record_tag, stored, subjects)), storable

    def _examples(self, records: Sequence[Any]) -> Sequence[Any]:
        """None for a bad record."""
        examples = None
        if isinstance(self._learner, EncodesColumns):
            cells = reduce(iadd, map(msgspec.structs.astuple, records), list[Any]())
            width = len(self._columns)
            columns = {name: cells[place::width] for place, name in enumerate(self._columns)}
            examples = self._learner.encode_columns(columns)
        return examples or list(map(self._example, msgspec.to_builtins(records)))

    def _example(self, record: dict[str, Any]) -> Any:
        try:
            return self._learner.encode(record)
        except RecordError:
            return None


def has_a_short_way(config: ModelConfig) -> bool:
    limits_people = config.privacy and config.privacy.per_subject
    columns = columns_of(config)
    fits_a_struct = len(columns) <= MOST_COLUMNS and all(map(_FIELD_NAME.fullmatch, columns))
    return config.parts == 1 and not limits_people and fits_a_struct


def read_plain(
    events: Iterable[tuple[int, bytes]], readers: Mapping[str, PlainReader]
) -> tuple[list[Plain], list[int]]:
    """What the short way takes of (place, event) pairs, and the places of all with plain ids."""
    taken: list[Plain] = []
    with_plain_ids: list[int] = []
    for reader, own in _decoded(events, readers).items():
        places, decoded = list(own), list(own.values())
        taken += reader.read(places, ids := reader.hash_ids(decoded), decoded)
        with_plain_ids += compress(places, ids)
    return taken, with_plain_ids


def _decoded(
    events: Iterable[tuple[int, bytes]], readers: Mapping[str, PlainReader]
) -> dict[PlainReader, dict[int, Any]]:
    """Those that have the shape of a plain event, by their places."""
    decoded: dict[PlainReader, dict[int, Any]] = defaultdict(dict)
    if (reader := next(iter(readers.values()), None)) is None:
        return decoded
    for place, data in events:
        if len(data) > MAX_EVENT_BYTES:
            continue
        try:
            decoded[reader][place] = reader.decode(data)  # most follow one for the same model
        except UNREADABLE:
            if len(readers) > 1 and (other := readers.get(model_of(data) or "", reader)) != reader:
                reader = other
                with suppress(*UNREADABLE):
                    decoded[reader][place] = reader.decode(data)
    return decoded


def _chosen(chosen: list[bool], *columns: Sequence[Any]) -> Sequence[Sequence[Any]]:
    return columns if all(chosen) else [list(compress(column, chosen)) for column in columns]


def _value_type(listed: Sequence[Class] | None) -> Any:
    """A listed text is decoded to the config's own string, which spares making and hashing one."""
    if listed and all(isinstance(value, str) for value in listed):
        return Literal[(*listed, None)]
    return str | int | float | bool | None


@lru_cache(maxsize=1024)
def _decoder(
    model: str, columns: tuple[tuple[str, Any], ...], has_subject_column: bool
) -> Callable[[bytes], Any]:
    """With `columns` sorted, a record's struct encodes to the same bytes as its dict."""
    names = {f"column_{place}": column for place, (column, _) in enumerate(columns)}
    values: list[Any] = [(name, kind, None) for name, (_, kind) in zip(names, columns, strict=True)]
    record = msgspec.defstruct(
        "Record", values, rename=names, omit_defaults=True, forbid_unknown_fields=True, gc=False
    )
    own: list[Any] = [("model", Literal[model])]
    # Only the general way reads a subject from the record, where the config names a column.
    row = [*own, ("record", record), *([("subject", int | str)] if has_subject_column else [])]
    kinds = ("add", _Add, row), ("sync_row", _SyncRow, row), ("delete", _Delete, own)
    add, sync_row, delete = (
        msgspec.defstruct(op, fields, bases=(kind,), tag=op, kw_only=True)
        for op, kind, fields in kinds
    )
    return msgspec.json.Decoder(add | sync_row | delete).decode
