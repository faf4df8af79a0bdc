"""A model's ledger: its release state, its version and receipt numbers, and its pending erasures.

Only this file changes a ledger. `schedule.py` reads it to say when a version is due.

Without privacy, a deletion stays an *open request* until a version leaves its records out, and its
receipt names that version. With privacy the receipt comes at once, and *promises* the next version.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from itertools import dropwhile

import msgspec

from unlearnd.engine.census import closed_requests
from unlearnd.engine.documents import Documents, EarlyReceipts, NoisedModel, VersionReference
from unlearnd.engine.erasure import Erasures
from unlearnd.engine.journal import Commit, Encoded
from unlearnd.engine.leftovers import Leftovers
from unlearnd.engine.settings import ServiceSettings
from unlearnd.schemas.events import BadEvent, Resume
from unlearnd.schemas.journal import (
    LEDGER,
    RELEASE,
    REQUEST,
    Census,
    Definition,
    ModelLedger,
    OpenRequest,
    PendingErasure,
    journal_key,
)
from unlearnd.schemas.outputs import Output, Withdrawal, decode_output

ModelEntries = Mapping[bytes, dict[bytes, bytes]]  # from the journal: kind -> suffix -> value


class State(StrEnum):
    CURRENT = "current"  # no version is owed
    STALE = "stale"  # one is owed, when the schedule says
    ASKED = "asked"  # one is owed at once
    # A version is being made from the events so far. The name says what will be owed after it.
    DRAFTING = "drafting"
    DRAFTING_STALE = "drafting_stale"
    DRAFTING_ASKED = "drafting_asked"


# The states that each trigger leads from and to. In any other state it changes nothing.
TRANSITIONS = {
    "change": {State.CURRENT: State.STALE, State.DRAFTING: State.DRAFTING_STALE},
    "ask": {
        State.CURRENT: State.ASKED,
        State.STALE: State.ASKED,
        State.DRAFTING: State.DRAFTING_ASKED,
        State.DRAFTING_STALE: State.DRAFTING_ASKED,
    },
    "cancel": {State.ASKED: State.STALE, State.DRAFTING_ASKED: State.DRAFTING_STALE},
    "begin": dict.fromkeys([State.CURRENT, State.STALE, State.ASKED], State.DRAFTING),
    "publish": {
        State.DRAFTING: State.CURRENT,
        State.DRAFTING_STALE: State.STALE,
        State.DRAFTING_ASKED: State.ASKED,
    },
}


@dataclass(kw_only=True)
class Draft:
    """How things stood when a version began. Events go on while it is being made."""

    withdrawal: str | None  # the reason, if it is known already that it will hold no model
    records: int
    position: int
    promised: int  # the lowest number that it may take
    requests: dict[int, OpenRequest]  # that it will give their receipts
    asked: bool  # if so, a restart must make it again
    dropped_since: bool = False  # a `drop` has come since it began, and needs a version of its own


class Ledger:
    def __init__(
        self,
        model: str,
        definition: Definition,
        settings: ServiceSettings,
        commit: Commit,
        stored: ModelEntries,
    ) -> None:
        self.config = definition.config
        self.settings = settings
        self._model = model
        self._commit = commit
        self._request_key = journal_key(REQUEST, model, b"%d")  # a name has no "%"
        self._documents = Documents(model, definition, settings.keyring)
        self.entry = entry = msgspec.json.decode(stored[LEDGER].get(b"", b"{}"), type=ModelLedger)
        self.erasures = Erasures(entry.erasures)
        self.draft: Draft | None = None
        self.state = State.STALE if entry.promised > entry.version else State.CURRENT
        if entry.owed_at_restart:
            self.state = State.ASKED
        self.latest: Output | None = None
        self._latest_reference = VersionReference(0)
        if data := stored[RELEASE].get(b""):
            self._remember(Encoded(decode_output(data), data))
        closed = closed_requests(stored[REQUEST], entry.census)
        commit.entries |= {journal_key(REQUEST, model, number): None for number in closed}
        self.open_requests = {
            int(number): msgspec.json.decode(stored[REQUEST][number], type=OpenRequest)
            for number in sorted(stored[REQUEST].keys() - closed, key=int)
        }
        if self.config.privacy and self.open_requests:  # from before the model was private
            requests, self.open_requests = self.open_requests, {}
            self._close_requests(requests, VersionReference(self._promise()), None)

    @property
    def has_budget(self) -> bool:
        privacy = self.config.privacy
        return privacy is None or self._spent < privacy.releases

    @property
    def retired(self) -> bool:
        return self._model not in self.settings.sections

    @property
    def withdrawn(self) -> bool:
        """The latest version holds no model, and no other is promised or being made."""
        return isinstance(self.latest, Withdrawal) and not self._version_pending

    @property
    def waiting_erasures(self) -> list[PendingErasure]:
        return self.erasures.waiting(self.entry.version)

    def encode(self, records: int, digest: int, leftovers: Leftovers) -> bytes:
        """The journal's entry. A restart makes at once any version that this says is owed."""
        entry, draft = self.entry, self.draft
        if self.config.privacy:  # a restart must spend no budget that no event asked for
            asked = self.state in (State.ASKED, State.DRAFTING_ASKED)
            entry.owed_at_restart = asked or (draft is not None and draft.asked)
        else:
            entry.owed_at_restart = self.state is not State.CURRENT
        entry.erasures = self.erasures.pending
        requests = len(self.open_requests) + (len(draft.requests) if draft else 0)
        entry.census = Census(records, f"{digest:x}", requests)
        entry.declared_at, entry.removed_at = leftovers.declared_at, leftovers.removed_at
        return msgspec.json.encode(entry)

    # What events, the config and the clock do

    def note_change(self) -> None:
        if not self.config.privacy:
            self._trigger("change")

    def note_removal(self, at: float) -> None:
        """Stored values are gone, as when a record is replaced, and must be erased."""
        # A private model owes no version for it: a withdrawal would reveal that the id was there.
        self._owe_erasure(at, self.entry.version if self.config.privacy else self._promise())

    def note_revival(self, now: float) -> None:
        """A replica brought deleted records back. No version has them, but the stores do."""
        self._owe_erasure(now, self.entry.version)

    def note_deletions(self, requests: Iterable[OpenRequest]) -> None:
        """See that each applied `delete`, `forget` or `drop` gets its receipt.

        Once one has to wait for a version, so do all after it.
        """
        if waiting := list(dropwhile(self._answer_at_once, requests)):
            for number, request in enumerate(waiting, self.entry.requests_opened + 1):
                self.open_requests[number] = request
                self._commit.put(self._request_key % number, request)
            self.entry.requests_opened += len(waiting)
            self.note_removal(min(request.received_at for request in waiting))

    def note_drop(self, at: float) -> None:
        self.entry.dropped, self.entry.dropped_at = True, at
        if self.draft:
            self.draft.dropped_since = True
        if self.config.privacy:
            self._cancel_releases()
        else:
            self.ask()

    def note_privacy_added(self) -> None:
        """A version that was owed before must not spend the budget: only `publish` may."""
        self._cancel_releases()
        if self.entry.promised <= self.entry.version:
            self.state = State.CURRENT

    def ask(self) -> None:
        if not self.has_budget:
            raise BadEvent("budget_spent", "the model's privacy budget has no release left")
        self._trigger("ask")
        self.entry.periodic |= self.config.privacy is not None

    def ask_if_stale(self) -> None:
        if self.state is State.STALE and not self.config.privacy:
            self.ask()

    def resume(self, used: Resume) -> None:
        """After a restore from backup, skip the numbers that were used since it was taken."""
        self.entry.sequence = max(self.entry.sequence, used.sequence)
        self.entry.promised = max(self.entry.promised, used.version + 1)
        self._trigger("change")

    def note_routed(self, position: int) -> None:
        self.entry.routed_to = position

    def start_period(self, now: float) -> None:
        """Count `publish_every` from now, as if a release had just gone out."""
        self.entry.released_at = now

    def follow_clock(self, now: float) -> None:
        """After the clock has gone back, nothing may wait for it to reach a stored time again."""
        self.entry.released_at = min(self.entry.released_at, now)
        self.erasures.follow_clock(now)

    # Versions

    def begin_version(self, withdrawal: str | None, records: int, position: int) -> None:
        self.entry.periodic &= not self.retired
        self.draft = Draft(
            withdrawal=withdrawal,
            records=records,
            position=position,
            promised=self.entry.promised,
            requests=self.open_requests,
            asked=self.state is State.ASKED,
        )
        self.open_requests = {}
        self._trigger("begin")

    def publish(self, content: NoisedModel | str | None, now: float) -> None:
        """Stage the drafted version with its receipts and its cost, for one commit."""
        self._stage(self._drafted_version(content), now, None)

    def early_receipts(self, content: NoisedModel | str | None, now: float) -> EarlyReceipts:
        """Those that `publish` would issue now. Nothing changes until `publish_with`."""
        assert self.draft is not None
        version, after = self._drafted_version(content), self.entry.sequence
        requests, named = self.draft.requests.values(), VersionReference.of(version)
        fill_in = partial(self._documents.receipts, requests, after, named, now)
        return EarlyReceipts(version, now, after, fill_in)

    def publish_with(self, early: EarlyReceipts) -> None:
        self._stage(early.version, early.made_at, early)

    # Erasure

    def claim_erasure(self, now: float) -> PendingErasure | None:
        return self.erasures.claim(self.entry.version, now)

    def finish_erasure(self, erasure: PendingErasure, stores: tuple[str, ...], now: float) -> None:
        self.erasures.finish(erasure)
        if erasure.sequence > self.entry.erased_through:  # replaced values have no receipt
            self.entry.erased_through = erasure.sequence
            self._commit.unsigned.append(self._documents.statement(erasure.sequence, stores, now))

    @property
    def _version_pending(self) -> bool:
        return bool(self.draft) or self.entry.dropped or self.entry.promised > self.entry.version

    @property
    def _next_version(self) -> int:
        """The first version that is sure to reflect all the events so far."""
        latest = self.entry.version
        if self.draft:
            latest = max(latest + 1, self.draft.promised)
        return max(latest + 1, self.entry.promised)

    @property
    def _spent(self) -> int:
        """Of the privacy budget, with the release that is being made."""
        releasing = self.draft is not None and self.draft.withdrawal is None
        return self.entry.spent + (releasing and self.config.privacy is not None)

    def _trigger(self, trigger: str) -> None:
        self.state = TRANSITIONS[trigger].get(self.state, self.state)

    def _promise(self) -> int:
        self.entry.promised = self._next_version
        self._trigger("change")
        return self.entry.promised

    def _cancel_releases(self) -> None:
        self._trigger("cancel")
        self.entry.periodic = False
        if self.draft:
            self.draft.asked = False

    def _answer_at_once(self, request: OpenRequest) -> bool:
        """Issue its receipt, unless that must wait for a version."""
        if self.config.privacy and not (self.retired and self.withdrawn):
            self._issue_receipts([request], VersionReference(self._promise()), None)
        elif self._latest_version_answers(request):
            self._issue_receipts([request], self._latest_reference, request.received_at)
            if request.removed:
                self.note_change()
        else:
            return False
        return True

    def _latest_version_answers(self, request: OpenRequest) -> bool:
        """Whether the receipt can name the latest version, and so need not wait for another.

        Never while a version is pending: a receipt from when the model was private may have
        promised that version. A statement covers all earlier receipts, so this request's
        statement would call the earlier deletion erased too soon.
        """
        nothing_to_remove = self.state is State.CURRENT and not request.removed
        return self.withdrawn or (nothing_to_remove and not self._version_pending)

    def _drafted_version(self, content: NoisedModel | str | None) -> Encoded:
        draft = self.draft
        assert draft is not None
        content, number = draft.withdrawal or content, max(self.entry.version + 1, draft.promised)
        assert content is not None
        return self._documents.version(number, content, draft.records, draft.position, self._spent)

    def _stage(self, version: Encoded, made_at: float, early: EarlyReceipts | None) -> None:
        draft, entry = self.draft, self.entry
        assert draft is not None
        self._remember(version)
        entry.version, entry.spent = self._latest_reference.version, self._spent
        self.draft, entry.dropped = None, draft.dropped_since
        if draft.withdrawal is None:
            entry.released_at = made_at
        self._commit.outputs.append(version)
        self._commit.entries[journal_key(RELEASE, self._model)] = version.data
        self.erasures.merge(entry.version)
        self._close_requests(draft.requests, self._latest_reference, made_at, early)
        self._trigger("publish")

    def _close_requests(
        self,
        requests: dict[int, OpenRequest],
        version: VersionReference,
        made_at: float | None,
        early: EarlyReceipts | None = None,
    ) -> None:
        self._commit.entries |= dict.fromkeys(self._request_key % number for number in requests)
        if early and self._come_next(early):
            self._commit.outputs += early.made.outputs
            self._commit.unsigned += early.made.unsigned
            self._note_receipts(requests.values(), version)
        elif requests:
            self._issue_receipts(requests.values(), version, made_at)

    def _come_next(self, early: EarlyReceipts) -> bool:
        """Not if `resume` has skipped their numbers, or they would pass an unsigned document."""
        waiting = any(document.model == self._model for document in self._commit.unsigned)
        return early.after == self.entry.sequence and not waiting

    def _issue_receipts(
        self, requests: Collection[OpenRequest], version: VersionReference, made_at: float | None
    ) -> None:
        after = self.entry.sequence
        self._commit.unsigned += self._documents.receipts(requests, after, version, made_at)
        self._note_receipts(requests, version)

    def _note_receipts(self, requests: Collection[OpenRequest], version: VersionReference) -> None:
        self.entry.sequence += len(requests)
        since = min(request.received_at for request in requests)
        erase_by = min(request.erase_by for request in requests)
        erasure = PendingErasure(since, erase_by, version.version, self.entry.sequence)
        self.erasures.add(erasure, self.entry.version)

    def _owe_erasure(self, since: float, version: int) -> None:
        erasure = PendingErasure(since, since + self.settings.erase_within, version)
        self.erasures.add(erasure, self.entry.version)

    def _remember(self, version: Encoded) -> None:
        self.latest, self._latest_reference = version.output, VersionReference.of(version)
