"""Physical erasure: retrain cleanly, purge the stores, read them back, and sign the statement."""

import asyncio
import logging
import time

from unlearnd.schemas.journal import Debt
from unlearnd.streams.hosting import HostedModel, HostedShard

log = logging.getLogger("unlearnd")


async def erase_on_time(host: HostedShard) -> None:
    """A few rounds may overlap, so that a slow one does not use up the next one's time."""
    period = min(host.shard.terms.erase_within / 40, 10)
    while True:
        await asyncio.sleep(period)
        now = time.time()
        host.shard.expire_suppressions(period)
        claims = []
        for hosted in host.models.values():
            if debt := hosted.model.releases.debts.claim(now):
                claims.append((hosted, debt))
        await host.flush()
        if claims:
            host.spawn(_round(host, claims))


async def _round(host: HostedShard, claims: list[tuple[HostedModel, Debt]]) -> None:
    purging = host.spawn(host.journal.erase())
    for hosted, _ in claims:
        await hosted.retrain()  # the solver's anchor remembers deleted rows
    stores = ("secret state", *await purging)
    for hosted, debt in claims:
        hosted.model.releases.debts.discharge(debt, stores, time.time())
    await host.flush()
    for hosted, debt in claims:
        if time.time() > debt.erase_by:
            log.warning("%s: erased, but later than erase_within allows", hosted.model.name)
        elif debt.sequence:
            log.info("%s: erased through receipt %d", hosted.model.name, debt.sequence)
