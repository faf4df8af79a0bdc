"""What a model has yet to erase, and the rounds that erase it.

A pending erasure *waits* until a version without its records is out. Then a round *claims* it,
retrains the model, has the stores purged, and ends in a statement.
"""

from dataclasses import dataclass, field

from unlearnd.schemas.journal import PendingErasure

CLOCK_SKEW = 5.0  # seconds by which a broker's clock may normally be ahead of ours
# A model's rounds may overlap, so that a slow one does not delay the next. Each adds work for the
# stores, so their number is capped.
_MOST_ROUNDS = 3


@dataclass(eq=False)
class Round:
    """One purge of the stores, which all the models of a shard with an erasure due share."""

    erasures: dict[str, PendingErasure] = field(default_factory=dict)  # by model
    retrained: set[str] = field(default_factory=set)  # the models whose retraining is done
    purged_stores: tuple[str, ...] | None = None  # None until the purge is done

    @property
    def complete(self) -> bool:
        return self.purged_stores is not None and self.retrained == self.erasures.keys()


def starts_at(erasure: PendingErasure) -> float:
    """Deletions gather for a quarter of their time, so that many share one clean retraining."""
    return erasure.since + (erasure.erase_by - erasure.since) / 4


class Erasures:
    """One model's pending erasures."""

    def __init__(self, stored: list[PendingErasure]) -> None:
        self._unclaimed = list(stored)  # after a restart, every round starts over
        self._claimed: list[PendingErasure] = []

    @property
    def pending(self) -> list[PendingErasure]:
        return self._claimed + self._unclaimed

    @property
    def oldest(self) -> PendingErasure | None:
        return min(self.pending, key=lambda erasure: erasure.since, default=None)

    def waiting(self, latest_version: int) -> list[PendingErasure]:
        return [erasure for erasure in self._unclaimed if erasure.version > latest_version]

    def add(self, new: PendingErasure, latest_version: int) -> None:
        """Those that wait for the same version are merged, and so are those that wait for none."""
        for erasure in self._unclaimed:
            if max(erasure.version, latest_version) == max(new.version, latest_version):
                erasure.since = min(erasure.since, new.since)
                erasure.erase_by = min(erasure.erase_by, new.erase_by)
                erasure.sequence = max(erasure.sequence, new.sequence)
                return
        self._unclaimed.append(new)

    def merge(self, latest_version: int) -> None:
        """A new version is out, so some have stopped waiting."""
        unmerged, self._unclaimed = self._unclaimed, []
        for erasure in unmerged:
            self.add(erasure, latest_version)

    def follow_clock(self, now: float) -> None:
        """One that dates from the future means that the clock has gone back. It restarts now."""
        for erasure in self.pending:
            if erasure.since > now + CLOCK_SKEW:
                erasure.since, erasure.erase_by = now, now + erasure.erase_by - erasure.since

    def claim(self, latest_version: int, now: float) -> PendingErasure | None:
        for place, erasure in enumerate(self._unclaimed):
            due = erasure.version <= latest_version and now >= starts_at(erasure)
            if due and len(self._claimed) < _MOST_ROUNDS:
                self._claimed.append(self._unclaimed.pop(place))
                return erasure
        return None

    def finish(self, erasure: PendingErasure) -> None:
        self._claimed = [other for other in self._claimed if other is not erasure]
