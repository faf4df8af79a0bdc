"""One model: what each event does to its records, its suppressions and its ledger."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress, starmap
from typing import Any, Literal, TypeVar

import msgspec

from unlearnd.engine import schedule
from unlearnd.engine.census import revived_records
from unlearnd.engine.dataset import Dataset, encode_record
from unlearnd.engine.definitions import (
    check_change,
    check_parts,
    check_per_subject,
    define,
    read_definition,
)
from unlearnd.engine.jobs import Job, Noise, Step
from unlearnd.engine.journal import Commit
from unlearnd.engine.keys import Hashed
from unlearnd.engine.ledger import Ledger, ModelEntries
from unlearnd.engine.leftovers import Leftovers
from unlearnd.engine.plain_events import PlainAdds
from unlearnd.engine.records import Incoming, RecordReader, columns_of, only
from unlearnd.engine.settings import ServiceSettings
from unlearnd.engine.suppressions import Suppressions
from unlearnd.learning.families import build_learner, typed_release
from unlearnd.learning.learner import Learner
from unlearnd.schemas.errors import ConfigError, DamagedJournal, RecordError
from unlearnd.schemas.events import (
    Add,
    BadEvent,
    Delete,
    Drop,
    Forget,
    SyncRow,
    check_size,
    unknown_model,
)
from unlearnd.schemas.journal import (
    DEFINITION,
    MARK,
    RECORD,
    OpenRequest,
    StoredRecord,
    journal_key,
)
from unlearnd.schemas.outputs import Release, Withdrawal
from unlearnd.schemas.parts import is_retired, whole
from unlearnd.schemas.times import stamp

_records = msgspec.json.Decoder(StoredRecord)
AnyJob = TypeVar("AnyJob", bound=Job)
# With the time of its event, and the end of the suppression that it starts.
Deletion = tuple[Delete, Hashed, float, float]
_LOADED_AT_ONCE = 2000
_READMIT = 'send it with "readmit": true if it should come back'


def learner_for(name: str, settings: ServiceSettings) -> Learner[Any]:
    try:
        return build_learner(settings.config.models[whole(name)], settings.seed)
    except ConfigError as error:
        raise ConfigError(f"models.{whole(name)}: {error}") from None


class Model:
    """A model whose section has left the config is *retired*. It has no learner, but keeps its
    records and honours deletions."""

    def __init__(
        self,
        name: str,
        settings: ServiceSettings,
        commit: Commit,
        stored: ModelEntries,
        now: float,
        erase_leftovers: bool,
        upgraded: bool,
    ) -> None:
        self.name = name
        self._settings = settings
        data = stored[DEFINITION].get(b"")
        old = read_definition(data) if data else None
        self.learner = learner_for(name, settings) if name in settings.sections else None
        if self.learner:
            definition = define(whole(name), settings.sections[name], self.learner.guarantee)
        elif old:
            definition = old
        else:
            raise DamagedJournal("the journal has records of a model that it does not define")
        self.config = config = definition.config
        self._features = config.columns
        self._reader = reader = RecordReader(config, settings, self.learner, upgraded)
        self.dataset = Dataset(name, commit, keep_values=config.source is not None)
        self.suppressions = Suppressions(name, commit, stored[MARK])
        self.ledger = ledger = Ledger(name, definition, settings, commit, stored)
        old_columns = columns_of(old.config) if old else set()
        self.leftovers = Leftovers(ledger.entry, settings, old_columns, reader.columns, now)
        self.follow_clock(now)
        self.step = Step()
        # For each sync under way, the ids held when it began that no event has touched since.
        self.missing: dict[str, dict[bytes, None]] = {}

        records = stored[RECORD]
        revived = revived_records(name, records, self.suppressions.ids, ledger.entry.census)
        for id in revived:
            del records[id]
        self._revived = len(revived)
        if revived:
            commit.entries |= {journal_key(RECORD, name, id): None for id in sorted(revived)}
            ledger.note_revival(now)

        if section := settings.config.models.get(whole(name)):
            check_parts(whole(name), old.config if old else section, section, len(records))
        if old != definition:
            commit.put(journal_key(DEFINITION, name), definition)
        if old and old != definition:
            check_change(whole(name), old.config, config, len(records), ledger.entry.spent)
            if config.privacy and not old.config.privacy:
                ledger.note_privacy_added()
            if ledger.latest or records:
                ledger.note_change()
        elif self.learner and records and isinstance(ledger.latest, Withdrawal):
            ledger.note_change()  # it is back in the config, or may certify this time
        elif config.parts > 1 and ledger.withdrawn and ledger.retired != is_retired(ledger.latest):
            ledger.note_change()  # readers tell by the reason whether an empty part counts
        removed_at = self.leftovers.take_due(now) if erase_leftovers else None
        self._load(records, now if removed_at is None else removed_at)
        check_per_subject(name, config, self.dataset)

    @property
    def opening_remarks(self) -> Iterator[tuple[int, str]]:
        """What the operator's log should say of the restored model, each with its level."""
        if count := self.dataset.as_typed:
            text = f"{count} record(s) are found only by their keys as first typed; add them again"
            yield logging.WARNING, text
        if count := self._revived:
            text = f"the journal held {count} deleted record(s) again; left out, and deleted again"
            yield logging.WARNING, text
        yield from self.leftovers.remarks()

    @property
    def hears_every_forget(self) -> bool:
        """Whether a `forget` that names no model reaches it.

        An empty retired model is skipped. A private one is skipped only once it is withdrawn,
        since skipping it sooner would show that it is empty. For a part, its router decides.
        """
        hides_emptiness = self.config.privacy and not self.ledger.withdrawn
        return bool(self.learner or self.dataset or hides_emptiness or self.config.parts > 1)

    def read(self, events: Sequence[Add | SyncRow]) -> list[Incoming]:
        return self._reader.read(events, self.dataset)

    def add_if_new(self, adds: PlainAdds, forgotten: Suppressions) -> list[int]:
        """Returns the places of those that it leaves to `add`, since their keys are known."""
        left, ids, subjects = [], adds.ids, adds.subjects
        marked = self.suppressions.has_any(ids, subjects) or forgotten.has_any(ids, subjects)
        if marked or self.dataset.knows_any(ids):
            known = [
                self.is_marked(id, subject, forgotten) or self.dataset.knows(id)
                for id, subject in zip(ids, subjects, strict=True)
            ]
            left, adds = list(compress(adds.places, known)), adds.only([not k for k in known])
        if adds.ids:
            self.dataset.put_new(adds)
            self.step.changes |= (examples := dict(zip(adds.ids, adds.examples, strict=True)))
            if not self.ledger.entry.dropped:
                self.step.unseen |= examples
            self.step.ops["add"] += len(adds.ids)
            self.ledger.note_change()
        return left

    def add(
        self, event: Add, incoming: Incoming, at: float, now: float, forgotten: Suppressions
    ) -> bytes | None:
        """If `readmit` brings the record back, returns its subject's hash, or else its id's.

        A suppression holds until both `at`, the event's time, and `now` are past its end.
        """
        incoming.check_id()
        id, subject = incoming.id, incoming.subject
        held = self.dataset.find(id)
        try:
            incoming.check_subject()
            suppression = self.suppression(id, subject, forgotten, min(at, now), event.feed)
            if suppression and not event.readmit:
                # The deletion may have missed records of format 1 that are spelt another way.
                self._replace_with_nothing(list(filter(self.dataset.is_as_typed, held)), at)
                raise BadEvent("suppressed", f"{suppression}; {_READMIT}")
            self.check_per_subject(subject, held, self.dataset.ids_of)
            if event.keep:
                old = self.dataset.values(held[0]) if held else {}
                kept = {column: old.get(column) for column in event.keep}
                incoming = incoming.with_values(only(self._reader.columns, event.record | kept))
            self.check(incoming, held)
        except BadEvent:
            if event.feed:  # the source no longer has the old values, so nor may we
                self._replace_with_nothing(self.dataset.find(id), at)
            raise
        self.store(incoming, held, at)
        return (subject or id).target if suppression and not held else None

    def is_marked(self, id: bytes, subject: bytes | None, forgotten: Suppressions) -> bool:
        """Whether a plain row's keys have any mark. Only `suppression` says if it still holds."""
        return self.suppressions.has_either(id, subject) or forgotten.has_either(id, subject)

    def suppression(
        self, id: Hashed, subject: Hashed | None, forgotten: Suppressions, at: float, feed: bool
    ) -> str | None:
        if forgotten.blocks_subject(subject) or self.suppressions.blocks_subject(subject):
            return "field 'subject' is forgotten"
        if self.suppressions.blocks_id(id, at, feed):
            return "field 'id' names a deleted record"
        return None

    def check_per_subject(
        self, subject: Hashed | None, replaced: list[bytes], ids_of: Callable[[Hashed], list[bytes]]
    ) -> None:
        """A budget that protects people holds only while nobody has more than their share."""
        if not (most := self.config.privacy and self.config.privacy.per_subject):
            return
        if subject is None:
            raise BadEvent("bad_event", "field 'subject' is needed, for privacy.per_subject")
        if len(set(ids_of(subject)).difference(replaced)) >= most:
            raise BadEvent(
                "too_many_records",
                f"field 'subject' has all the records that privacy.per_subject = {most} allows; "
                "replace or delete one of them",
            )

    def check(self, incoming: Incoming, held: list[bytes]) -> None:
        """Refuse a bad record, and see that a good one has its example if it needs one."""
        if self.learner is None:
            raise unknown_model()
        if incoming.example is None:
            id = incoming.id.target
            if held == [id] and self.dataset.has(id, incoming.stored):
                return
            try:
                incoming.example = self.learner.encode(incoming.record.values)
            except RecordError as error:
                raise BadEvent(error.code, str(error)) from None
        check_size(incoming.stored)

    def store(self, incoming: Incoming, held: list[bytes], at: float) -> bool:
        """Put the record in place of those `held`. Returns whether the model changes."""
        id = incoming.id.target
        # The latest release may have learned a record that is replaced, or that has come back.
        seen = bool(held) or self.ledger.entry.dropped or id in self.suppressions.ids
        for spelling in incoming.id.spellings:
            self.suppressions.lift(spelling)
        self._discard(moved := [old for old in held if old != id])
        self.account_for(id)
        if not (self.dataset.put(id, incoming.record, incoming.stored) or moved):
            return False
        self.step.changes[id] = incoming.example
        if not seen or id in self.step.unseen:
            self.step.unseen[id] = incoming.example
        self._note_change("replace" if held else "add", at)
        return True

    def delete(self, deletions: Iterable[Deletion]) -> None:
        """Each is applied only as the ledger takes it, so a run does what it would one by one."""
        self.ledger.note_deletions(starmap(self._delete, deletions))

    def forget(
        self,
        event: Forget,
        subject: Hashed,
        at: float,
        until: float,
        models: tuple[str, ...] | None = None,
    ) -> None:
        ids = self.dataset.ids_of(subject)
        self.suppressions.mark_subject(subject.target)
        for id in ids:  # or they could come back without their subject
            self.suppressions.mark_id(id, until)
        self._discard(ids)
        request = self._request(
            "forget",
            event,
            len(ids),
            at,
            target=subject.target.hex(),
            aliases=tuple(map(bytes.hex, subject.aliases)),
            as_typed=self.dataset.as_typed,
            suppressed_until="forever",
            unattributed=self.dataset.unattributed,
            models=models,
        )
        self.ledger.note_deletions([request])

    def drop(self, event: Drop, at: float) -> None:
        ids = []
        # After a restore from backup, `reapply` may resend a drop that was applied already. It must
        # not remove the records that were added after that drop.
        applied_until = stamp(self.ledger.entry.dropped_at)  # rounded, as a receipt's time is
        if event.resume is None or stamp(event.resume.received_at) > applied_until:
            ids = list(self.dataset.ids)
            self.ledger.note_drop(event.resume.received_at if event.resume else at)
        self._discard(ids)
        self.ledger.note_deletions([self._request("drop", event, len(ids), at, target=None)])

    def account_for(self, id: bytes) -> None:
        """No sync under way will delete this record."""
        for missing in self.missing.values():
            missing.pop(id, None)

    def follow_clock(self, now: float) -> None:
        self.ledger.follow_clock(now)
        self.leftovers.follow_clock(now)

    def job(self, kind: type[AnyJob]) -> AnyJob:
        """Hand the changes so far to a job. Later ones queue for the next."""
        step, self.step = self.step, Step()
        return kind(self.name, self.learner, step, self._scorable_release())

    def begin_version(self, position: int, now: float) -> Noise:
        """The job's result goes to `Ledger.publish`."""
        withdrawal = schedule.withdrawal_reason(self.ledger, len(self.dataset), now)
        self.ledger.begin_version(withdrawal, len(self.dataset), position)
        job = self.job(Noise)
        job.withdrawing = withdrawal is not None
        return job

    def _scorable_release(self) -> Release | None:
        """The latest release, unless a config change has made the learner another shape."""
        latest = self.ledger.latest
        if not isinstance(latest, Release) or self.learner is None:
            return None
        release = typed_release(latest)
        same_columns = (release.features, release.label) == (self._features, self.config.label)
        return release if same_columns and self.learner.can_score(release) else None

    def _delete(self, event: Delete, id: Hashed, at: float, until: float) -> OpenRequest:
        ids = self.dataset.find(id)
        for marked in {id.target, *ids}:
            self.suppressions.mark_id(marked, until, event.feed)
        self._discard(ids)
        # The receipt lists the former hash only if a record was removed under it.
        aliases = id.marked_as[1:] if id.former in ids else id.aliases
        return self._request(
            "delete",
            event,
            len(ids),
            at,
            target=id.target.hex(),
            aliases=tuple(map(bytes.hex, aliases)),
            as_typed=self.dataset.as_typed,
            suppressed_until=stamp(until),
            feed=event.feed,
        )

    def _discard(self, ids: list[bytes]) -> None:
        for id in ids:
            self.dataset.remove(id)
            self.step.changes[id] = None
            self.step.unseen.pop(id, None)
            self.account_for(id)

    def _replace_with_nothing(self, ids: list[bytes], at: float) -> None:
        if ids:
            self._discard(ids)
            self._note_change("replace", at)

    def _note_change(self, op: Literal["add", "replace"], at: float) -> None:
        self.step.ops[op] += 1
        self.ledger.note_change()
        if op == "replace":
            self.ledger.note_removal(at)

    def _request(
        self,
        op: Literal["delete", "forget", "drop"],
        event: Delete | Forget | Drop,
        removed: int,
        at: float,
        **details: Any,
    ) -> OpenRequest:
        """Count a deletion that has been applied. Returns what its receipt will say of it."""
        if removed:
            self.step.ops[op] += 1
        if event.resume:
            self.ledger.resume(event.resume)
        return OpenRequest(
            op=op,
            request=self._settings.new_request() if event.request is None else str(event.request),
            removed=removed,
            received_at=at,
            erase_by=at + self._settings.erase_within,
            nonce=event.nonce,
            actor=event.actor,
            repeats=stamp(event.resume.received_at) if event.resume else None,
            **details,
        )

    def _load(self, records: dict[bytes, bytes], removed_at: float) -> None:
        """Queue the records for the learner. Each leaves `records`, so that none is held twice."""
        kept, ids = self._reader.columns.union(self.leftovers.removed_at), list(records)
        for start in range(0, len(ids), _LOADED_AT_ONCE):
            part = ids[start : start + _LOADED_AT_ONCE]
            values = [self._load_record(id, records.pop(id), kept, removed_at) for id in part]
            if self.learner is None:
                continue
            try:
                examples = self._reader.encode_batch(values)
                for id, record, example in zip(part, values, examples, strict=True):
                    self.step.changes[id] = (
                        self.learner.encode(record) if example is None else example
                    )
            except RecordError as error:
                raise ConfigError(
                    f"models.{whole(self.name)}: a stored record does not fit the new config: "
                    f"{error}. Put the feature back as it was, or remove it until its values are "
                    "erased"
                ) from None

    def _load_record(
        self, id: bytes, data: bytes, kept: set[str], removed_at: float
    ) -> dict[str, Any]:
        """Returns its values. Columns that are not kept are erased."""
        record = _records.decode(data)
        if outdated := not record.values.keys() <= kept:
            record.values = only(kept, record.values)
            data = encode_record(record)
            self.ledger.note_removal(removed_at)
        self.suppressions.lift(id)  # any mark is one that came back from before a readmission
        self.dataset.put(id, record, data, journal=outdated)
        return record.values
