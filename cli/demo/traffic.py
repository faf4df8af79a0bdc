"""The demo's events: a load, and an endless stream that gives dashboards something to show."""

import asyncio
import itertools
import math
import random
from collections import deque
from collections.abc import Iterator

from unlearnd.cli.demo.samples import Sample
from unlearnd.client import AsyncClient, Rejected, Row
from unlearnd.client.encoding import add_event
from unlearnd.schemas.events import Delete, Event, Forget

_PAUSE = 0.05  # seconds between messages
_TIDE = 1500  # messages from one peak of sign-ups to the next
_RETRY_EVERY = 300  # deletions


async def load(client: AsyncClient, model: str, rows: list[Row]) -> None:
    """Rows are readmitted, since an earlier run may have deleted them from this service."""
    for rejection in await client.add_many(model, rows, readmit=True):
        raise Rejected(rejection)


async def flow(sample: Sample, client: AsyncClient) -> None:
    for events in messages(sample):
        await client.send(events)
        await asyncio.sleep(_PAUSE)


def messages(sample: Sample) -> Iterator[list[Event]]:
    """Rows come and go for ever. Those that went queue to come back, so that nothing grows."""
    model, inside, outside = sample.model, deque(sample.rows), deque(sample.spare)
    deletions = 0
    for turn in itertools.count(1):
        events: list[Event] = []
        if outside and random.random() < 0.5 + 0.35 * math.sin(math.tau * turn / _TIDE):
            inside.append(row := outside.popleft())
            events.append(add_event(model, row, readmit=True))
        if len(inside) > len(sample.rows) // 2 and random.random() < 0.5:
            outside.append(row := inside.popleft())
            deletions += 1
            ticket = f"ticket-{deletions}"
            if row.subject and random.random() < 0.3:
                events.append(Forget(model=model, subject=str(row.subject), request=ticket))
            else:
                events.append(Delete(model=model, id=str(row.id), request=ticket))
            if deletions % _RETRY_EVERY == 1:  # a stale import tries to bring it back, in vain
                events.append(add_event(model, row, readmit=False))
        yield events
