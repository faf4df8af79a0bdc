"""What all of a service's models have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from unlearnd.engine.keys import Hasher
from unlearnd.schemas.config import Config
from unlearnd.schemas.journal import Debt
from unlearnd.schemas.signing import Keyring
from unlearnd.schemas.times import seconds


@dataclass(frozen=True)
class Terms:
    config: Config
    keyring: Keyring
    partitions: int = 1
    partition_of: Callable[[str], int] = lambda model: 0
    erasure_takes: float = 0.0  # how long the stores need, at most
    seed: int | None = None
    config_read_at: float | None = None  # given where other workers may have a newer config

    @cached_property
    def ids(self) -> Hasher:
        return Hasher(self.keyring.hash_id, self.config.ignore_case)

    @cached_property
    def subjects(self) -> Hasher:
        return Hasher(self.keyring.hash_subject, self.config.ignore_case)

    @cached_property
    def erase_within(self) -> float:
        return seconds(self.config.erase_within)

    @cached_property
    def suppress_for(self) -> float:
        return seconds(self.config.suppress_for)

    # Both go by the debt's own deadline, which a later change of `erase_within` does not move.

    def erasure_starts_at(self, debt: Debt) -> float:
        """Deletions gather for a while, so that many share one clean retraining."""
        return debt.since + (debt.erase_by - debt.since) / 4

    def withdraw_at(self, debt: Debt) -> float:
        """Until when a deletion can wait for a private release and still be erased in time."""
        return debt.since + (debt.erase_by - debt.since) * 0.8 - self.erasure_takes
