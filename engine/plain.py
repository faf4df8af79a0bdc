"""The short way for nearly every event of a load or a sync. It works by column, not by event.

It takes a plain add that is good and new, a plain delete, and a sync's plain row that changes
nothing. All else goes the general way, which alone rejects. `plain_json.py` says what is plain.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import compress, islice
from typing import Any

import msgspec

from unlearnd.engine.dataset import encode_new, record_tags
from unlearnd.engine.model import Model
from unlearnd.engine.plain_events import Plain, PlainAdds, PlainDelete, UnchangedRow, chosen_rows
from unlearnd.engine.plain_json import (
    AddRow,
    DeleteById,
    PlainDecoder,
    Row,
    SyncedRow,
    fits_a_struct,
)
from unlearnd.engine.settings import ServiceSettings
from unlearnd.learning.learner import EncodesColumns, Learner
from unlearnd.schemas.config import ModelConfig
from unlearnd.schemas.errors import RecordError
from unlearnd.schemas.events import MAX_EVENT_BYTES, model_of
from unlearnd.schemas.json_arrays import UNREADABLE

_SAMPLED = 50  # one id in so many


class PlainReader:
    """Reads the plain events of one whole model."""

    def __init__(self, model: Model, learner: Learner[Any], settings: ServiceSettings) -> None:
        self._name, self._held = model.name, model.dataset
        self._learner = learner
        self._settings = settings
        self.decoder = PlainDecoder(model.name, model.config)

    def hash_ids(self, events: Sequence[Any]) -> Sequence[bytes | None]:
        """None for an id that is not plain."""
        ids = [event.id for event in events]
        return self._settings.id_hasher.of_plain(ids, self._settings.hash_many)

    def read(
        self, places: Sequence[int], ids: Sequence[bytes | None], events: Sequence[Any]
    ) -> Iterator[Plain]:
        """Any event that is left out must go the general way."""
        adds, rows, held = [False] * len(ids), [False] * len(ids), self._held.ids
        earlier_ids = set()  # an add may be applied early, but never before its own id's delete
        for n, id in enumerate(ids):
            if id is None:
                continue
            if isinstance(event := events[n], AddRow):
                adds[n] = id not in earlier_ids
            elif isinstance(event, DeleteById):
                yield PlainDelete(self._name, (places[n],), event, id)
            else:
                rows[n] = id in held
            earlier_ids.add(id)
        # `Model.add_if_new` looks every id up. To do so here too pays only if many are held.
        if any(id in held for id in islice(compress(ids, adds), 0, None, _SAMPLED)):
            adds = [add and id not in held for add, id in zip(adds, ids, strict=True)]
        if any(adds):
            yield from self._good_adds(*chosen_rows(adds, places, ids, events))
        if any(rows):
            yield from self._unchanged_rows(*chosen_rows(rows, places, ids, events))

    def _good_adds(
        self, places: Sequence[int], ids: Sequence[bytes], adds: Sequence[AddRow]
    ) -> Iterator[PlainAdds]:
        subjects, stored, tags, storable = self._as_stored(adds)
        examples = self._examples([add.record for add in adds])
        good = [ok and example is not None for ok, example in zip(storable, examples, strict=True)]
        if any(good):
            yield PlainAdds(self._name, places, ids, subjects, stored, tags, examples).only(good)

    def _unchanged_rows(
        self, places: Sequence[int], ids: Sequence[bytes], rows: Sequence[SyncedRow]
    ) -> Iterator[UnchangedRow]:
        subjects, _, tags, storable = self._as_stored(rows)
        columns = zip(places, ids, rows, subjects, tags, strict=True)
        for place, id, row, subject, tag in compress(columns, storable):
            if self._held.has_only(id, tag):
                yield UnchangedRow(self._name, (place,), row.run, id, subject, tag)

    def _as_stored(
        self, rows: Sequence[Row]
    ) -> tuple[Sequence[bytes | None], list[bytes], list[bytes], list[bool]]:
        """Their subjects' hashes, stored forms and tags, and whether each can be stored so."""
        typed, hash_many = [row.subject for row in rows], self._settings.hash_many
        subjects = self._settings.subject_hasher.of_plain(typed, hash_many)
        stored = encode_new(subjects, [row.record for row in rows])
        storable = [
            (subject is not None or key is None) and len(data) <= MAX_EVENT_BYTES
            for key, subject, data in zip(typed, subjects, stored, strict=True)
        ]
        return subjects, stored, record_tags(stored, subjects, hash_many), storable

    def _examples(self, records: Sequence[Any]) -> Sequence[Any]:
        """None for a bad record."""
        examples = None
        if isinstance(self._learner, EncodesColumns):
            examples = self._learner.encode_columns(self.decoder.by_column(records))
        return examples or list(map(self._example, msgspec.to_builtins(records)))

    def _example(self, record: dict[str, Any]) -> Any:
        try:
            return self._learner.encode(record)
        except RecordError:
            return None


def has_a_short_way(config: ModelConfig) -> bool:
    limits_people = config.privacy and config.privacy.per_subject
    return config.parts == 1 and not limits_people and fits_a_struct(config)


def read_plain(
    events: Iterable[tuple[int, Any]], readers: Mapping[str, PlainReader]
) -> tuple[list[Plain], list[int]]:
    """What the short way takes of (place, event) pairs, and the places of all with plain ids.

    An event is bytes, or else was decoded in a `PlainArray`.
    """
    taken: list[Plain] = []
    with_plain_ids: list[int] = []
    for reader, own in _decoded(events, readers).items():
        places, decoded = list(own), list(own.values())
        taken += reader.read(places, ids := reader.hash_ids(decoded), decoded)
        with_plain_ids += compress(places, ids)
    return taken, with_plain_ids


def _decoded(
    events: Iterable[tuple[int, Any]], readers: Mapping[str, PlainReader]
) -> dict[PlainReader, dict[int, Any]]:
    """Those that have the shape of a plain event, by their places."""
    decoded: dict[PlainReader, dict[int, Any]] = defaultdict(dict)
    if (reader := next(iter(readers.values()), None)) is None:
        return decoded
    for place, data in events:
        if type(data) is not bytes:
            decoded[readers[data.model]][place] = data
        elif len(data) <= MAX_EVENT_BYTES:
            try:
                decoded[reader][place] = reader.decoder.one(data)  # usually the last event's model
            except UNREADABLE:
                other = readers.get(model_of(data) or "", reader) if len(readers) > 1 else reader
                if other != reader:
                    reader = other
                    with suppress(*UNREADABLE):
                        decoded[reader][place] = reader.decoder.one(data)
    return decoded
