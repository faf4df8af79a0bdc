"""A bounded record of each model's meters, so that a newly opened page has its charts."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from unlearnd.schemas.times import seconds
from unlearnd.streams.hosting import HostedModel
from unlearnd.streams.meters import Meter

SPANS = {name: seconds(name) for name in ("5m", "1h", "24h")}  # shortest first
POINTS = 150  # kept for each span
_PERIOD = min(SPANS.values()) / POINTS


class Reading(NamedTuple):
    at: float
    # Totals so far, so that any two readings tell what happened between them.
    adds: int
    deletions: tuple[int, ...]  # by the bucket of their runtime
    deletion_seconds: float
    scored: int
    prediction_error: float
    # Values at that moment.
    records: int
    steady_state_error: float | None
    distance_bound: float
    retrain_seconds: float | None
    lag: int


def read(hosted: HostedModel, now: float, meter: Meter | None = None) -> Reading:
    meter = meter or hosted.meter
    deletions = meter.deletions
    return Reading(
        at=now,
        adds=meter.update_seconds["add"].count + meter.update_seconds["replace"].count,
        deletions=tuple(deletions.counts),
        deletion_seconds=deletions.sum,
        scored=meter.scored,
        prediction_error=meter.prediction_error,
        records=len(hosted.model.dataset),
        steady_state_error=meter.steady_state_error,
        distance_bound=meter.vitals.distance_bound,
        retrain_seconds=meter.retrain_seconds,
        lag=hosted.host.lag,
    )


class Track:
    """One meter's readings: the longer the span, the sparser they are."""

    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self._tiers = {span: deque[Reading](maxlen=POINTS + 1) for span in SPANS.values()}

    def add(self, reading: Reading) -> None:
        for span, tier in self._tiers.items():
            if not tier or reading.at - tier[-1].at >= 0.99 * span / POINTS:  # timers jitter
                tier.append(reading)

    def over(self, wanted: float) -> list[Reading]:
        """The densest readings that reach back so far, or to the very first."""
        tiers = self._tiers.items()
        return list(next(tier for span, tier in tiers if span >= wanted or len(tier) <= POINTS))


class History:
    def __init__(self, models: Mapping[str, HostedModel]) -> None:
        self._models = models
        self._tracks: dict[str, Track] = {}

    async def keep(self) -> None:
        while True:
            self._tracks = {name: self._track(name) for name in self._models}
            for name, track in self._tracks.items():
                track.add(read(self._models[name], time.time()))
            await asyncio.sleep(_PERIOD)

    def readings(self, name: str, span: str) -> list[Reading]:
        """Of a model that is held here, up to this moment."""
        return [*self._track(name).over(SPANS[span]), read(self._models[name], time.time())]

    def _track(self, name: str) -> Track:
        """A model that moved away and came back has a new meter, whose totals start again."""
        hosted, track = self._models[name], self._tracks.get(name)
        if track is None or track.meter is not hosted.meter:
            track = Track(hosted.meter)
            track.add(read(hosted, time.time() - _PERIOD, Meter()))  # so the first events count
        return track
