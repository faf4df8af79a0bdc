"""The order of a commit.

1. Every change is staged in the shard's one buffer. Versions and receipts get their numbers as
   they are staged, so a number and its document are durable together or not at all.
2. When no commit is under way, the whole buffer is taken, with the ledgers that describe it.
3. The driver signs its receipts and statements, and writes it in one transaction.
4. Only then come the effects that rely on it, such as acknowledgements and purges.
"""

from unlearnd.engine.effects import Effect
from unlearnd.engine.journal import Commit
from unlearnd.engine.shard import Shard


class Committer:
    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._under_way: Commit | None = None
        self._after_this: list[Effect] = []
        self._after_next: list[Effect] = []

    def once_durable(self, effect: Effect) -> None:
        """Hold an effect back until all that is staged now has been written."""
        self._after_next.append(effect)

    def start(self) -> list[Effect]:
        """The next commit, if it can start. With nothing to write, the effects need not wait."""
        if self._under_way is not None:
            return []
        effects, self._after_next = self._after_next, []
        if not (commit := self._shard.take_commit()):
            return effects
        self._under_way, self._after_this = commit, effects
        return [commit]

    def finish(self) -> tuple[Commit, list[Effect]]:
        """The commit that was written, and the effects that waited for it."""
        commit, effects = self._under_way, self._after_this
        assert commit is not None
        self._under_way, self._after_this = None, []
        return commit, effects
