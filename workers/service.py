"""What the HTTP routes need from a running worker, and the status that they report."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from unlearnd.engine.settings import ServiceSettings
from unlearnd.schemas.outputs import Release, Withdrawal
from unlearnd.schemas.status import Ack, Live, ModelStatus, Obstacle, Status
from unlearnd.schemas.times import stamp
from unlearnd.streams.app import Agents
from unlearnd.streams.hosting import HostedModel
from unlearnd.workers.catalog import Catalog


@dataclass(frozen=True, kw_only=True)
class Service:
    mode: Literal["embedded", "kafka"]
    settings: ServiceSettings
    agents: Agents
    catalog: Catalog
    accept: Callable[[Sequence[bytes]], Awaitable[Ack]]  # returns once the events are durable
    held: Callable[[str, Sequence[str]], Awaitable[dict[str, int]]]  # a model's records by target
    run: Callable[[], Awaitable[None]]  # ends only by raising what it cannot recover from
    ready: Callable[[], bool] = lambda: True
    settle: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0)  # lets the catalog catch up
    obstacles: Callable[[], list[Obstacle]] = list  # what erasure has to wait for

    async def status(self) -> Status:
        config = self.settings.config
        retired = [name for name, hosted in self.agents.models.items() if hosted.model.dataset]
        return Status(
            mode=self.mode,
            deployment=self.settings.keyring.deployment,
            now=stamp(time.time()),
            erase_within=config.erase_within,
            models=[await self._status_of(name) for name in sorted({*config.models, *retired})],
            obstacles=self.obstacles(),
        )

    async def _status_of(self, name: str) -> ModelStatus:
        receipts, erased_through, erase_by = await self.catalog.progress(name)
        config, hosted = self.settings.config.models.get(name), self.agents.models.get(name)
        latest = self.catalog.latest[name].output if name in self.catalog.latest else None
        release = latest if isinstance(latest, Release) else None
        withdrawal = latest if isinstance(latest, Withdrawal) else None
        version = release or withdrawal
        if hosted and (erasure := hosted.model.ledger.erasures.oldest):
            erase_by = stamp(erasure.erase_by)  # it may have no receipt yet
        return ModelStatus(
            name=name,
            method=config.method if config else None,
            state="serving" if release else "withdrawn" if withdrawal else "waiting",
            reason=withdrawal.reason if withdrawal else None,
            version=version.version if version else 0,
            records=len(hosted.model.dataset) if hosted else release.records if release else None,
            privacy=config.privacy if config else None,
            spent=(version.spent or 0) if version else 0,
            receipts=receipts,
            erased_through=erased_through,
            erase_by=erase_by,
            live=_live(hosted) if hosted else None,
        )


def _live(hosted: HostedModel) -> Live:
    meter, deletions = hosted.meter, hosted.meter.deletions
    return Live(
        distance_bound=meter.vitals.distance_bound,
        tolerance=meter.vitals.tolerance,
        steady_state_error=meter.steady_state_error,
        deletions=deletions.count,
        deletion_seconds=deletions.sum / deletions.count if deletions.count else None,
        retrain_seconds=meter.retrain_seconds,
        lag=hosted.host.lag,
        as_typed=hosted.model.dataset.as_typed,
    )
