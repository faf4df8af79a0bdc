"""What a model still has to erase, and the statement that it has.

A debt is *settled* once the version that leaves its records out is published, *claimed* while a
round of erasure works on it, and gone with the statement.
"""

from unlearnd.engine.journal import Commit, Encoded
from unlearnd.engine.terms import Terms
from unlearnd.schemas.journal import Debt, ModelLedger
from unlearnd.schemas.outputs import FORMAT, Statement
from unlearnd.schemas.times import stamp

CLOCK_SKEW = 5.0  # seconds by which a broker's clock may be ahead of ours in the normal course
_MOST_ROUNDS = 3  # under way at once; with more, the first is late and the stores are held up


class Debts:
    def __init__(self, model: str, ledger: ModelLedger, terms: Terms, commit: Commit) -> None:
        self._model = model
        self._ledger = ledger
        self._terms = terms
        self._commit = commit
        self._claimed: list[Debt] = []  # after a restart, every round starts over

    @property
    def oldest(self) -> Debt | None:
        return min(self._ledger.debts, key=lambda debt: debt.since, default=None)

    @property
    def unsettled(self) -> list[Debt]:
        return [debt for debt in self._ledger.debts if debt.version > self._ledger.version]

    def incur(self, since: float, version: int, sequence: int = 0) -> None:
        """Note a deletion that `version` leaves out, and its receipt if it has one yet."""
        self._merge(Debt(since, since + self._terms.erase_within, version, sequence))

    def settle(self, sequence: int) -> None:
        """A version is out, with receipts up to `sequence` (0 if it brought none)."""
        for debt in self._unclaimed():
            if debt.version <= self._ledger.version:
                self._remove(debt)
                debt.sequence = max(debt.sequence, sequence)
                self._merge(debt)

    def follow_clock(self, now: float) -> None:
        """A debt from the future means that the clock has gone back. Its time starts now."""
        for debt in self._ledger.debts:
            if debt.since > now + CLOCK_SKEW:
                debt.since, debt.erase_by = now, now + debt.erase_by - debt.since

    def claim(self, now: float) -> Debt | None:
        """The settled debt, if it is time to erase it."""
        self.follow_clock(now)
        if len(self._claimed) >= _MOST_ROUNDS:
            return None
        for debt in self._unclaimed():
            if now >= self._terms.erasure_starts_at(debt) and debt.version <= self._ledger.version:
                self._claimed.append(debt)
                return debt
        return None

    def discharge(self, debt: Debt, stores: tuple[str, ...], now: float) -> None:
        self._remove(debt)
        self._claimed = [other for other in self._claimed if other is not debt]
        if debt.sequence <= self._ledger.erased_through:
            return  # only replaced records, which have no receipt
        self._ledger.erased_through = debt.sequence
        keyring = self._terms.keyring
        statement = Statement(
            format=FORMAT,
            deployment=keyring.deployment,
            model=self._model,
            through_sequence=debt.sequence,
            erased_at=stamp(now),
            stores=stores,
            key_id=keyring.key_id,
            signature="",
        )
        self._commit.outputs.append(Encoded.of(keyring.sign(statement)))

    def _merge(self, new: Debt) -> None:
        """Keep one unclaimed debt for all that is settled, and one for each version to come."""
        current = self._ledger.version
        for debt in self._unclaimed():
            if max(debt.version, current) == max(new.version, current):
                debt.since = min(debt.since, new.since)
                debt.erase_by = min(debt.erase_by, new.erase_by)
                debt.sequence = max(debt.sequence, new.sequence)
                return
        self._ledger.debts.append(new)

    def _unclaimed(self) -> list[Debt]:
        if not self._claimed:
            return list(self._ledger.debts)
        return [debt for debt in self._ledger.debts if all(debt is not c for c in self._claimed)]

    def _remove(self, debt: Debt) -> None:
        self._ledger.debts = [other for other in self._ledger.debts if other is not debt]
