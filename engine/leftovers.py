"""Columns that stored records have and the config lacks, and when their values may be erased.

To a worker that still has the old config, a new feature looks like a removed one. So where workers
share a journal, such values stay, unused, until it is plain that the feature was removed.
"""

import math
from collections.abc import Set

from unlearnd.engine.terms import Terms
from unlearnd.schemas.journal import ModelLedger


class Leftovers:
    def __init__(
        self, ledger: ModelLedger, terms: Terms, before: Set[str], declared: Set[str], now: float
    ) -> None:
        self._ledger = ledger
        self._terms = terms
        for column in declared - before - ledger.leftovers.keys():
            ledger.declared_at[column] = now
        undeclared = dict.fromkeys(before, now) | ledger.leftovers
        ledger.leftovers = {c: since for c, since in undeclared.items() if c not in declared}

    @property
    def columns(self) -> Set[str]:
        return self._ledger.leftovers.keys()

    def due_at(self, column: str) -> float:
        """Never, for a column that came after this worker's config: that config is the old one."""
        if (read_at := self._terms.config_read_at) is None:
            return -math.inf
        if self._ledger.declared_at.get(column, -math.inf) > read_at:
            return math.inf
        return self._ledger.leftovers[column] + self._terms.erase_within / 4

    def take_due(self, now: float) -> float | None:
        """Let go of the columns that are due. Returns when the first of them was removed."""
        due = [column for column in self.columns if self.due_at(column) <= now]
        for column in due:
            self._ledger.declared_at.pop(column, None)
        return min([self._ledger.leftovers.pop(column) for column in due], default=None)
