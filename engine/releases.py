"""When a model owes a version, which kind, and which version a deletion's receipt names."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import msgspec

from unlearnd.engine.census import closed_requests
from unlearnd.engine.drafts import Draft, Named, Notary
from unlearnd.engine.erasure import CLOCK_SKEW, Debts
from unlearnd.engine.journal import Commit, Encoded
from unlearnd.engine.terms import Terms
from unlearnd.schemas.events import BadEvent, Resume
from unlearnd.schemas.journal import (
    LEDGER,
    RELEASE,
    REQUEST,
    Definition,
    ModelLedger,
    OpenRequest,
    journal_key,
)
from unlearnd.schemas.outputs import Release, Version, Withdrawal, decode_output

AT_ONCE = 0.0
MAX_OPEN_REQUESTS = 10_000  # then a version comes early, to bound memory and the size of a commit
Stored = Mapping[bytes, Mapping[bytes, bytes]]  # one model's entries: kind -> suffix -> value


class Releases(ABC):
    """A model's ledger. At most one draft is out at a time, and events go on meanwhile."""

    def __init__(
        self, model: str, definition: Definition, terms: Terms, commit: Commit, stored: Stored
    ) -> None:
        self._model = model
        self._definition = definition
        self._terms = terms
        self._commit = commit
        self._notary = Notary(model, definition.guarantee, terms.keyring)
        self.ledger = msgspec.json.decode(stored[LEDGER].get(b"", b"{}"), type=ModelLedger)
        self.debts = Debts(model, self.ledger, terms, commit)
        closed = closed_requests(stored[REQUEST], self.ledger.census)
        commit.entries |= {journal_key(REQUEST, model, number): None for number in closed}
        self.open = {
            int(number): msgspec.json.decode(stored[REQUEST][number], type=OpenRequest)
            for number in sorted(stored[REQUEST].keys() - closed, key=int)
        }
        self.draft: Draft | None = None
        self.latest: Version | None = None
        self._current = Named(version=0)
        self._urgent = self.ledger.wanted > self.ledger.served
        if data := stored[RELEASE].get(b""):
            self._remember(Encoded(decode_output(data), data))

    @abstractmethod
    def due_at(self) -> float | None:
        """When the next version is owed, if one is."""

    @abstractmethod
    def data_changed(self) -> None: ...

    @abstractmethod
    def values_removed(self, at: float) -> None:
        """Stored values went away with no request: a replacement, or a removed feature."""

    @abstractmethod
    def close(self, request: OpenRequest) -> None:
        """See that an applied deletion gets its receipt."""

    @abstractmethod
    def _withdrawal_reason(self, records: int, now: float) -> str | None: ...

    @property
    def waiting(self) -> int:
        """How many requests have no receipt yet."""
        return len(self.open) + (len(self.draft.requests) if self.draft else 0)

    def follow_clock(self, now: float) -> None:
        """After the clock has gone back, nothing may wait for it to reach a stored time again."""
        ledger = self.ledger
        ledger.released_at = min(ledger.released_at, now)
        for times in (ledger.declared_at, ledger.leftovers):
            times |= {column: now for column, at in times.items() if at > now + CLOCK_SKEW}
        self.debts.follow_clock(now)

    def ask(self) -> None:
        self.ledger.wanted += 1
        self._urgent = True

    def drop(self) -> None:
        self.ledger.dropped = True

    def resume(self, used: Resume) -> None:
        """Go on from numbers that were used after the backup was taken."""
        self.ledger.sequence = max(self._last_sequence, used.sequence)
        self.ledger.promised = max(self.ledger.promised, used.version + 1)
        self.data_changed()

    def begin(self, records: int, position: int, now: float, retired: bool) -> Draft:
        reason = self._withdrawal_reason(records, now)
        if retired:
            self.ledger.periodic = False
            if reason != "dropped":
                reason = "retired: the model is no longer in the config"
        privacy = self._definition.config.privacy
        self.draft = Draft(
            notary=self._notary,
            definition=self._definition,
            version=self._next_version,
            withdraw=reason,
            records=privacy.records if privacy else records,
            position=None if privacy else position,
            spent=self.ledger.spent + (reason is None) if privacy else None,
            wanted=self.ledger.wanted,
            requests=self.open,
            last_sequence=self.ledger.sequence,
        )
        self.open, self._urgent = {}, False
        return self.draft

    def finish(self, outputs: list[Encoded], now: float) -> None:
        """Stage a rendered draft. The version, its receipts and its cost commit together."""
        draft, ledger = self.draft, self.ledger
        assert draft is not None
        self.draft = None
        self._remember(outputs[0])
        self._commit.outputs += outputs
        self._commit.entries[journal_key(RELEASE, self._model)] = outputs[0].data
        for number in draft.requests:
            self._commit.entries[self._request_key(number)] = None
        last_receipt = draft.last_sequence + len(draft.requests) if draft.requests else 0
        ledger.sequence = max(ledger.sequence, last_receipt)
        ledger.version = draft.version
        ledger.served = max(ledger.served, draft.wanted)
        ledger.spent = draft.spent or ledger.spent
        ledger.dropped &= ledger.promised > ledger.version
        if draft.withdraw is None:
            ledger.released_at = now
        self.debts.settle(last_receipt)

    @property
    def _next_version(self) -> int:
        """The first version that is sure to reflect the events so far."""
        taken = self.draft.version if self.draft else self.ledger.version
        return max(taken + 1, self.ledger.promised)

    @property
    def _last_sequence(self) -> int:
        """The last receipt number that is taken, by a draft too."""
        drafted = self.draft.last_sequence + len(self.draft.requests) if self.draft else 0
        return max(self.ledger.sequence, drafted)

    def _promise(self) -> int:
        self.ledger.promised = self._next_version
        return self.ledger.promised

    def _issue(self, request: OpenRequest, named: Named) -> None:
        self.ledger.sequence = self._last_sequence + 1
        receipt = self._notary.receipt(request, self.ledger.sequence, named)
        self._commit.outputs.append(receipt)
        self.debts.incur(request.received_at, named.version, self.ledger.sequence)

    def _request_key(self, number: int) -> bytes:
        return journal_key(REQUEST, self._model, b"%d" % number)

    def _remember(self, version: Encoded) -> None:
        assert isinstance(version.output, Release | Withdrawal)
        self.latest, self._current = version.output, Named.of(version)


class OpenReleases(Releases):
    """Without privacy: a version follows every change, and a receipt waits for its version."""

    def due_at(self) -> float | None:
        ledger = self.ledger
        if ledger.wanted <= ledger.served and ledger.promised <= ledger.version:
            return None
        if self._urgent or len(self.open) >= MAX_OPEN_REQUESTS:
            return AT_ONCE
        due = ledger.released_at + (self._definition.config.release_period or 0)
        return min([due, *map(self._terms.erasure_starts_at, self.debts.unsettled)])

    def data_changed(self) -> None:
        self.ledger.wanted += 1

    def values_removed(self, at: float) -> None:
        self.data_changed()
        self.debts.incur(at, self._promise())

    def drop(self) -> None:
        super().drop()
        self.ask()

    def close(self, request: OpenRequest) -> None:
        ledger = self.ledger
        current = not request.removed and ledger.wanted <= ledger.served
        # Its statement will cover all earlier receipts, so none of them may still be waiting.
        idle = self.draft is None and not ledger.dropped and ledger.promised <= ledger.version
        if idle and (current or isinstance(self.latest, Withdrawal)):
            self._issue(request, self._current)
            if request.removed:
                self.data_changed()
            return
        ledger.opened += 1
        self.open[ledger.opened] = request
        self._commit.put(self._request_key(ledger.opened), request)
        self.values_removed(request.received_at)

    def _withdrawal_reason(self, records: int, now: float) -> str | None:
        if records:
            return None
        return "dropped" if self.ledger.dropped else "empty"


class PrivateReleases(Releases):
    """With privacy: nothing about a version, not even its timing, may depend on the data."""

    def due_at(self) -> float | None:
        times = [self._release_due_at()]
        if self.ledger.promised > self.ledger.version or self.open:
            if not self.debts.unsettled or self.ledger.dropped or not self._budget_left:
                return AT_ONCE
            times += map(self._terms.withdraw_at, self.debts.unsettled)
        return min((time for time in times if time is not None), default=None)

    def data_changed(self) -> None:
        pass

    def values_removed(self, at: float) -> None:
        # No new version: a withdrawal now would reveal that the id was there.
        self.debts.incur(at, self.ledger.version)

    def ask(self) -> None:
        if not self._budget_left:
            raise BadEvent("budget_spent", "the model's privacy budget has no release left")
        super().ask()
        self.ledger.periodic = True

    def drop(self) -> None:
        super().drop()
        self.ledger.served = self.ledger.wanted
        self.ledger.periodic = False

    def close(self, request: OpenRequest) -> None:
        self._issue(request, Named(self._promise()))

    def _withdrawal_reason(self, records: int, now: float) -> str | None:
        due = self._release_due_at()
        if due is not None and due <= now:
            return None
        if self.ledger.dropped:
            return "dropped"
        if not self._budget_left:
            return "budget_spent: a deletion came after the last release of the privacy budget"
        return "erasure_due: no release came in time for a deletion; send `publish`"

    def _release_due_at(self) -> float | None:
        period = self._definition.config.release_period
        if not self._budget_left:
            return None
        if self.ledger.wanted > self.ledger.served:
            return AT_ONCE
        return self.ledger.released_at + period if self.ledger.periodic and period else None

    @property
    def _budget_left(self) -> bool:
        privacy = self._definition.config.privacy
        spent = (self.draft and self.draft.spent) or self.ledger.spent
        return privacy is not None and spent < privacy.releases
