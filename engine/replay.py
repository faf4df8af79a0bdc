"""Runs the engine with no journal and no threads, one event after another."""

from collections.abc import Iterable, Iterator

from unlearnd.engine.journal import Encoded
from unlearnd.engine.releases import AT_ONCE
from unlearnd.engine.shard import Message, Shard
from unlearnd.schemas.outputs import Version


def publish_due(shard: Shard, now: float, due_by: float) -> None:
    """Stage every version that is owed by `due_by`."""
    for model in shard.models.values():
        model.releases.follow_clock(now)
        if (due := model.releases.due_at()) is not None and due <= due_by:
            step, draft = model.take_step(), shard.draft(model, now)
            if model.learner:
                model.learner.apply(step.changes)
            model.releases.finish(draft.render(model.learner), now)


def replay(shard: Shard, events: Iterable[bytes], now: float) -> Iterator[Encoded]:
    """The outputs of a log whose events all arrive at `now`, ending on a current release."""
    for model in shard.models.values():
        model.releases.ledger.released_at = now  # so that `publish_every` holds from the start
    for event in events:
        shard.apply([Message([event], now)])
        publish_due(shard, now, now)
        yield from _receipts_first(shard)
    for model in shard.models.values():
        if not model.config.privacy and model.releases.due_at() is not None:
            model.releases.ask()
    publish_due(shard, now, AT_ONCE)
    yield from _receipts_first(shard)


def _receipts_first(shard: Shard) -> list[Encoded]:
    """A commit's outputs have no order of their own, and this one leaves the version last."""
    return sorted(shard.take_commit().outputs, key=lambda e: isinstance(e.output, Version))
