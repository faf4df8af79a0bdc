"""The registry of model families. The service knows them only through it."""

from collections import defaultdict
from typing import Any

import msgspec

from unlearnd.learning import boosting, convex, littlestone
from unlearnd.learning.learner import Family, Learner
from unlearnd.schemas.config import DEFAULT_METHOD, Config, ModelConfig
from unlearnd.schemas.errors import UnlearndError
from unlearnd.schemas.outputs import Ensemble, Release, as_published

FAMILIES = [convex.FAMILY, littlestone.FAMILY, boosting.FAMILY]


class _Method(msgspec.Struct):
    method: str = DEFAULT_METHOD


def family_of(method: str) -> Family:
    for family in FAMILIES:
        if method in family.methods:
            return family
    raise UnlearndError(f"the method {method!r} is not known to this version; upgrade unlearnd")


def build_learner(config: ModelConfig, seed: int | None = None) -> Learner[Any]:
    """Raises `ConfigError` for a model past a limit. A seed voids the certificate."""
    return family_of(config.method).learner(config, seed)


def decode_config(data: bytes | msgspec.Raw) -> ModelConfig:
    """A model's config from its JSON, as its family's type."""
    family = family_of(msgspec.json.decode(data, type=_Method).method)
    return msgspec.json.decode(data, type=family.config)


def typed_release(release: Release) -> Release:
    """A decoded release as its family's type, which may have more fields."""
    kind = family_of(release.guarantee.method).release
    if isinstance(release, kind):
        return release
    return msgspec.json.decode(as_published(release), type=kind)


def as_one_release(ensemble: Ensemble) -> Release:
    """A release that scores the mean of the parts. It was never published, and has no hash.

    While a new config spreads, parts differ in form. Those of the form with most records count.
    """
    by_form: dict[object, list[Release]] = defaultdict(list)
    for part in map(typed_release, ensemble.releases):
        form = part.guarantee.method, part.loss, part.label, part.features, part.crosses
        by_form[form].append(part)
    parts = max(by_form.values(), key=_records, default=[])
    if not (parts and (average := family_of(parts[0].guarantee.method).average)):
        raise UnlearndError(f"version {ensemble.version} of {ensemble.model!r} has no usable part")
    fields = msgspec.structs.asdict(parts[0]) | average(parts)
    fields |= {key: getattr(ensemble, key) for key in ("model", "version", "position")}
    fields |= {"records": _records(parts), "part": None}
    return type(parts[0])(**fields)


def _records(parts: list[Release]) -> int:
    return sum(part.records or 0 for part in parts)


def advice(config: Config) -> list[str]:
    """What an operator should know before a budget is spent. It comes from the config alone."""
    models = config.models.items()
    return [f"{name}: {line}" for name, m in models for line in family_of(m.method).advice(m)]
