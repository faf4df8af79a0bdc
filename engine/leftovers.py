"""Columns that stored records have and the config lacks, and when their values may be erased.

To a worker that still has the old config, a new feature looks like a removed one. So where workers
share a journal, such values stay, unused, until it is plain that the feature was removed.
"""

import logging
import math
from collections.abc import Iterator, Set

from unlearnd.engine.erasure import CLOCK_SKEW
from unlearnd.engine.settings import ServiceSettings
from unlearnd.schemas.journal import ModelLedger
from unlearnd.schemas.times import stamp


class Leftovers:
    def __init__(
        self,
        stored: ModelLedger,
        settings: ServiceSettings,
        old_columns: Set[str],
        new_columns: Set[str],
        now: float,
    ) -> None:
        self._settings = settings
        added = new_columns - old_columns - stored.removed_at.keys()
        self.declared_at = stored.declared_at | dict.fromkeys(sorted(added), now)
        removed_at = dict.fromkeys(sorted(old_columns), now) | stored.removed_at
        self.removed_at = {c: at for c, at in removed_at.items() if c not in new_columns}

    def follow_clock(self, now: float) -> None:
        for times in (self.declared_at, self.removed_at):
            times |= {column: now for column, at in times.items() if at > now + CLOCK_SKEW}

    def due(self, now: float) -> list[str]:
        return [column for column in self.removed_at if self._due_at(column) <= now]

    def take_due(self, now: float) -> float | None:
        """Stop keeping the columns that are due. Returns when the first of them was removed."""
        due = self.due(now)
        for column in due:
            self.declared_at.pop(column, None)
        return min([self.removed_at.pop(column) for column in due], default=None)

    def remarks(self) -> Iterator[tuple[int, str]]:
        """For the operator's log, each with its level."""
        for column in self.removed_at:
            if (at := self._due_at(column)) == math.inf:
                text = "is newer than this worker's config, so its values are kept unused; restart"
                yield (
                    logging.WARNING,
                    f"the feature {column!r} {text} the worker with the current config",
                )
            else:
                text = f"its values are erased after {stamp(at)}, once all workers have this config"
                yield logging.INFO, f"the feature {column!r} is not in the config; {text}"

    def _due_at(self, column: str) -> float:
        """Never, if the column was declared after this worker read its config: ours is old."""
        if (read_at := self._settings.config_read_at) is None:
            return self.removed_at[column]
        if self.declared_at.get(column, -math.inf) > read_at:
            return math.inf
        return self.removed_at[column] + self._settings.erase_within / 4
