"""Durations as people write them, and instants as they appear in outputs."""

import re
from datetime import UTC, datetime
from functools import lru_cache

_UNITS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d)")
_SPELLED = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3), ("µs", 1e-6))
_LONGEST = 36500 * _UNITS["d"]


def seconds(duration: str) -> float:
    """Read a duration such as "30s" or "90d"."""
    match = _DURATION.fullmatch(duration.strip())
    if not match:
        raise ValueError(f'{duration!r} is not a duration; write it like "30s", "24h" or "90d"')
    length = float(match[1]) * _UNITS[match[2]]
    if length > _LONGEST:
        raise ValueError(f'{duration!r} is longer than the limit of "36500d"')
    return length


def spell(length: float) -> str:
    """Write a number of seconds for people, in the largest unit that it fills twice."""
    unit, size = next((item for item in _SPELLED if length >= 2 * item[1]), _SPELLED[-1])
    value = length / size
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


@lru_cache(maxsize=64)  # the events of a batch share their times
def stamp(instant: float) -> str:
    """Write Unix time as RFC 3339 in UTC, at one width, so that stamps sort as text."""
    return datetime.fromtimestamp(instant, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def instant(text: str) -> float:
    """Read an ISO 8601 date or time as Unix time. With no zone it is UTC."""
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
