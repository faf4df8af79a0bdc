import asyncio

import pytest

from unlearnd.client.kafka import cluster


class OnlyMarkers:
    """A consumer in a long run of transaction markers: its position moves, and no record comes."""

    def __init__(self, last):
        self.offset, self.last = 0, last

    async def position(self, tp):
        return self.offset

    async def getmany(self, timeout_ms):
        await asyncio.sleep(0.02)
        self.offset = min(self.offset + 1, self.last)
        return {}


async def test_a_read_times_out_only_when_it_stands_still(monkeypatch):
    monkeypatch.setattr(cluster, "TIMEOUT", 1.0)
    assert not any([batch async for batch in cluster.read_until(OnlyMarkers(60), {"tp": 60})])
    with pytest.raises(TimeoutError):
        [batch async for batch in cluster.read_until(OnlyMarkers(3), {"tp": 60})]
