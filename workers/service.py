"""What the HTTP routes need from a running worker, and the status that they report."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from unlearnd.engine.plain_json import Decoders
from unlearnd.engine.schedule import NEVER, publish_by, waits_until
from unlearnd.engine.settings import ServiceSettings
from unlearnd.schemas.events import Holds, Reply
from unlearnd.schemas.outputs import Release, Withdrawal
from unlearnd.schemas.parts import assemble, part_names, published_parts
from unlearnd.schemas.status import Ack, Live, ModelStatus, Obstacle, Status
from unlearnd.schemas.times import seconds, stamp
from unlearnd.streams.app import Agents
from unlearnd.streams.hosting import HostedModel
from unlearnd.streams.meters import Meter
from unlearnd.workers.catalog import Catalog


@dataclass(frozen=True, kw_only=True)
class Service:
    mode: Literal["embedded", "kafka"]
    settings: ServiceSettings
    agents: Agents
    catalog: Catalog
    accept: Callable[[Sequence[bytes]], Awaitable[Ack]]  # returns once the events are durable
    ask: Callable[[Holds], Awaitable[Reply]]  # a whole model or one part, wherever it is
    run: Callable[[], Awaitable[None]]  # ends only by raising what it cannot recover from
    decoders: Decoders = field(default_factory=dict)  # if `accept` applies events
    ready: Callable[[], bool] = lambda: True
    settle: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0)  # lets the catalog catch up
    obstacles: Callable[[], list[Obstacle]] = list  # what erasure has to wait for

    @property
    def stalled(self) -> bool:
        return self.agents.watchdog.longest_wait > seconds(self.settings.config.stall_after)

    def parts_of(self, model: str) -> int:
        config = self.settings.config.models.get(model)
        return config.parts if config else published_parts(model, self.catalog.version)

    async def status(self) -> Status:
        config, held = self.settings.config, self.agents.by_model()
        retired = [name for name, parts in held.items() if any(p.model.dataset for p in parts)]
        names = sorted({*config.models, *retired})
        return Status(
            mode=self.mode,
            deployment=self.settings.keyring.deployment,
            now=stamp(time.time()),
            erase_within=config.erase_within,
            models=[await self._status_of(name, held.get(name, [])) for name in names],
            obstacles=self.obstacles(),
        )

    async def _status_of(self, name: str, held: list[HostedModel]) -> ModelStatus:
        """`held` are those of its parts that are here."""
        config, parts = self.settings.config.models.get(name), self.parts_of(name)
        latest = self.catalog.version
        version = assemble(name, parts, latest) if parts > 1 else latest(name)
        withdrawal = version if isinstance(version, Withdrawal) else None
        receipts, erased_through, erase_by = await self._progress(name)
        counts = [self._records(part) for part in part_names(name, parts)]
        return ModelStatus(
            name=name,
            method=config.method if config else None,
            state="withdrawn" if withdrawal else "serving" if version else "waiting",
            reason=withdrawal.reason if withdrawal else None,
            version=version.version if version else 0,
            records=None if set(counts) == {None} else sum(filter(None, counts)),
            privacy=config.privacy if config else None,
            spent=getattr(version, "spent", None) or 0,
            receipts=receipts,
            erased_through=erased_through,
            erase_by=erase_by,
            live=_live(held) if held else None,
            parts=parts,
            publish_by=stamp(due) if (due := self._publish_by(name)) < NEVER else None,
        )

    def _publish_by(self, name: str) -> float:
        if hosted := self.agents.models.get(name):
            return publish_by(hosted.model.ledger)
        config, latest = self.settings.config.models.get(name), self.catalog.version(name)
        promise = self.catalog.promises.get(name)
        if not (config and promise and isinstance(latest, Release)):
            return NEVER
        due = waits_until(promise, self.settings)
        # Only its holder knows when the next periodic release comes. This is the latest it can be.
        periodic = promise.since + (config.release_period or NEVER)
        return due if latest.version < promise.version and due < periodic else NEVER

    def _records(self, name: str) -> int | None:
        if hosted := self.agents.models.get(name):
            return len(hosted.model.dataset)
        return (
            release.records if isinstance(release := self.catalog.version(name), Release) else None
        )

    async def _progress(self, model: str) -> tuple[int, int, str | None]:
        """Over all the parts that the model has, or once had."""
        receipts, erased, deadlines = 0, 0, []
        known = {model, *self.catalog.latest, *self.agents.models}
        for name in [model, *(name for name in known if name.startswith(f"{model}#"))]:
            issued, through, erase_by = await self.catalog.progress(name)
            if (hosted := self.agents.models.get(name)) and (
                erasure := hosted.model.ledger.erasures.oldest
            ):
                erase_by = stamp(erasure.erase_by)  # it may have no receipt yet
            receipts, erased = receipts + issued, erased + through
            deadlines += [erase_by] if erase_by else []
        return receipts, erased, min(deadlines, default=None)


def _live(held: list[HostedModel]) -> Live:
    meter = Meter.joined([part.meter for part in held])
    deletions = meter.deletions
    return Live(
        distance_bound=meter.vitals.distance_bound,
        tolerance=meter.vitals.tolerance,
        steady_state_error=meter.steady_state_error,
        deletions=deletions.count,
        deletion_seconds=deletions.sum / deletions.count if deletions.count else None,
        retrain_seconds=meter.retrain_seconds,
        lag=max(part.host.lag for part in held),
        as_typed=sum(part.model.dataset.as_typed for part in held),
        parts=len(held),
        release_overdue=max(part.release_overdue for part in held),
    )
