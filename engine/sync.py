"""Makes a model's records equal a file's: takes its rows, and then deletes what none of them named.

A run is in memory only. After a restart its rows are ignored and its steps are refused, so a run
that did not see the whole file deletes nothing.
"""

import copy
from functools import partial
from itertools import islice

from unlearnd.engine.dataset import Dataset
from unlearnd.engine.journal import Commit
from unlearnd.engine.keys import Hashed
from unlearnd.engine.model import Model
from unlearnd.engine.plain_events import UnchangedRow
from unlearnd.engine.records import Incoming
from unlearnd.engine.suppressions import Suppressions
from unlearnd.schemas.events import MAX_SYNC_DELETES, BadEvent, Delete, Sync, unknown_model
from unlearnd.schemas.outputs import Tally

_RUNS_PER_MODEL = 4  # each holds a list of all the ids
_ABANDONED_AFTER = 3600  # seconds without an event


class Syncs:
    """The runs under way on one shard."""

    def __init__(self, forgotten: Suppressions) -> None:
        self._forgotten = forgotten
        self._runs: dict[tuple[Model, str], _Run] = {}

    def take_row(self, name: str, row: Incoming, model: Model, at: float, until: float) -> None:
        if run := self._runs.get((model, name)):
            run.take(row, self._forgotten, at, until)

    def count_if_unchanged(self, row: UnchangedRow, model: Model) -> bool:
        """False leaves it to `take_row`."""
        run = self._runs.get((model, row.run))
        return run is not None and run.count_if_unchanged(row, self._forgotten)

    def step(self, event: Sync, model: Model, at: float, until: float) -> Tally:
        if event.step in ("begin", "rehearse"):
            self._begin(model, event.run, dry=event.step == "rehearse")
        if (run := self._runs.get((model, event.run))) is None:
            raise BadEvent(
                "interrupted",
                "the model was restored, moved or dropped during the sync, or the sync was idle "
                "for an hour; run it again",
            )
        if event.step == "delete":
            run.delete_some(event, at, until)
        tally = run.report()
        if event.step == "end":
            self._end(model, event.run)
        return tally

    def interrupt(self, model: Model) -> None:
        for name in list(model.missing):
            self._end(model, name)

    def expire(self, elapsed: float) -> None:
        for key, run in list(self._runs.items()):
            run.idle += elapsed
            if run.idle > _ABANDONED_AFTER:
                self._end(*key)

    def _begin(self, model: Model, name: str, dry: bool) -> None:
        if model.learner is None:
            raise unknown_model()
        if len(model.missing) >= _RUNS_PER_MODEL:
            self._end(model, max(model.missing, key=lambda other: self._runs[model, other].idle))
        missing = model.missing[name] = dict.fromkeys(model.dataset.ids)
        self._runs[model, name] = _Run(model, missing, dry)

    def _end(self, model: Model, name: str) -> None:
        del self._runs[model, name], model.missing[name]


class _Run:
    def __init__(self, model: Model, missing: dict[bytes, None], dry: bool) -> None:
        self.idle = 0.0
        self._model = model
        self._missing = missing
        self._tally = Tally(parts=model.config.parts, records=len(missing))
        self._dry = dry
        self._rehearsed = Dataset(model.name, Commit(), keep_values=False)  # a dry run's changes

    def report(self) -> Tally:
        self.idle, self._tally.missing = 0.0, len(self._missing)
        return copy.copy(self._tally)

    def take(self, row: Incoming, forgotten: Suppressions, at: float, until: float) -> None:
        model, self.idle, held = self._model, 0.0, []
        id, subject = row.id, row.subject
        try:
            row.check_id()
            held = model.dataset.find(id)
            row.check_subject()
            if row.event.record is None:
                self._tally.bad += 1
            elif model.suppression(id, subject, forgotten, at, feed=True) and not (
                subject and set(held) & set(model.dataset.ids_of(subject))  # it was readmitted
            ):
                self._tally.suppressed += 1
                self._keep_out(id, at, until)
                held = []  # a record under this id has just turned out to be a forgotten person's
            else:
                model.check_per_subject(subject, [*held, id.target], self._ids_of)
                model.check(row, held)
                self._put(row, held, at)
        except BadEvent:
            self._tally.bad += 1
            raise
        finally:
            for old in held:
                self._missing.pop(old, None)

    def count_if_unchanged(self, row: UnchangedRow, forgotten: Suppressions) -> bool:
        model, id = self._model, row.id
        if (
            model.is_marked(id, row.subject, forgotten)
            or not model.dataset.has_only(id, row.tag)
            or (self._dry and id in self._rehearsed)
        ):
            return False
        self.idle = 0.0
        self._tally.unchanged += 1
        if self._dry:
            self._missing.pop(id, None)
        else:
            model.account_for(id)
        return True

    def delete_some(self, step: Sync, at: float, until: float) -> None:
        """The parts of a model share one step's limit."""
        model = self._model
        if self._dry:
            raise BadEvent("bad_event", "field 'step': a rehearsal deletes nothing")
        ids = list(islice(self._missing, MAX_SYNC_DELETES // self._tally.parts))
        event = partial(
            Delete, model=model.name, feed=True, request=step.receipts, actor=step.actor
        )
        model.delete((event(target=id.hex()), Hashed(id), at, until) for id in ids)
        self._tally.deleted += len(ids)

    def _put(self, row: Incoming, held: list[bytes], at: float) -> None:
        known = bool(held) or row.id.target in self._rehearsed
        changed = self._rehearse(row, held) if self._dry else self._model.store(row, held, at)
        self._tally.added += not known
        self._tally.replaced += known and changed
        self._tally.unchanged += known and not changed

    def _rehearse(self, row: Incoming, held: list[bytes]) -> bool:
        id, record, stored = row.id.target, row.record, row.stored
        stays = held == [id] and not self._model.dataset.would_change(id, record, stored)
        if stays and id not in self._rehearsed:
            return False
        return self._rehearsed.put(id, record, stored, journal=False)

    def _ids_of(self, subject: Hashed) -> list[bytes]:
        stored = (id for id in self._model.dataset.ids_of(subject) if id not in self._rehearsed)
        return [*stored, *self._rehearsed.ids_of(subject)]

    def _keep_out(self, id: Hashed, at: float, until: float) -> None:
        """Renew a request's suppression, or the export would bring the row back once it ends."""
        suppressions = self._model.suppressions
        if not self._dry and suppressions.blocks_id(id, at, feed=True):
            suppressions.mark_id(id.target, until)
