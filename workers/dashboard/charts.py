"""Turns readings into the lines that the page draws. A gap is NaN, which JSON gives as null."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from unlearnd.streams.meters import BUCKETS
from unlearnd.workers.dashboard.history import Reading

Array = NDArray[np.float64]

SMOOTHING = 5  # rates and quantiles look back this many readings
SCORED_RECORDS = 500  # prediction error looks back over at least this many, if it can
_EDGES = np.array([0, *BUCKETS, BUCKETS[-1]])
_GAUGES = ("at", "records", "steady_state_error", "distance_bound", "retrain_seconds", "lag")


class Charts(msgspec.Struct, frozen=True, kw_only=True):
    lines: dict[str, list[float]]  # `at`, and each figure at those times
    # Over the whole span:
    deletions: int
    deletion_mean: float
    deletion_median: float
    deletion_p99: float


@np.errstate(invalid="ignore", divide="ignore")
def chart(readings: Sequence[Reading]) -> Charts:
    fields = zip(Reading._fields, zip(*readings, strict=True), strict=True)
    columns = {name: np.array(values, np.float64) for name, values in fields}
    recently = np.maximum(np.arange(len(readings)) - SMOOTHING, 0)
    scored = columns["scored"]
    enough_ago = np.maximum(np.searchsorted(scored, scored - SCORED_RECORDS, "right") - 1, 0)

    def growth(name: str, since: NDArray[np.intp]) -> Array:
        return columns[name] - columns[name][since]

    deletions, elapsed = growth("deletions", recently), growth("at", recently)
    lines = {name: columns[name] for name in _GAUGES} | {
        "deletion_median": quantile(deletions, 0.5),
        "deletion_p99": quantile(deletions, 0.99),
        "add_rate": growth("adds", recently) / elapsed,
        "deletion_rate": deletions.sum(axis=1) / elapsed,
        "prediction_error": growth("prediction_error", enough_ago) / growth("scored", enough_ago),
    }
    overall = columns["deletions"][-1:] - columns["deletions"][0]
    return Charts(
        lines={name: line.tolist() for name, line in lines.items()},
        deletions=int(overall.sum()),
        deletion_mean=float(np.ptp(columns["deletion_seconds"]) / overall.sum()),
        deletion_median=quantile(overall, 0.5).item(),
        deletion_p99=quantile(overall, 0.99).item(),
    )


def quantile(counts: Array, share: float) -> Array:
    """Of each row of bucket counts. It interpolates as Prometheus does, so that Grafana agrees."""
    totals = counts.cumsum(axis=1)
    rank = share * totals[:, -1]
    rows, bucket = np.arange(len(counts)), (totals >= rank[:, None]).argmax(axis=1)
    short_of_top = (totals[rows, bucket] - rank) / counts[rows, bucket]
    return np.asarray(_EDGES[bucket + 1] - short_of_top * np.diff(_EDGES)[bucket])
