"""All that the page shows, in one answer. It waits for no broker, so it works in an outage."""

import socket

import msgspec

from unlearnd.learning.families import family_of
from unlearnd.learning.strength import too_large
from unlearnd.schemas.outputs import Guarantee, Release
from unlearnd.schemas.parts import part_names
from unlearnd.schemas.status import Status
from unlearnd.workers.dashboard.charts import Charts, chart
from unlearnd.workers.dashboard.history import History
from unlearnd.workers.service import Service


class Focus(msgspec.Struct, frozen=True, kw_only=True):
    """More about the model that is on show."""

    name: str
    label: str | None  # the column that it predicts
    classifies: bool
    exact: bool  # its family unlearns exactly
    guarantee: Guarantee | None  # of the release that is being served
    rule: str | None
    charts: Charts | None  # only the worker that holds the model has them
    loaded_at: float | None  # on this worker, whose charts start there


class Snapshot(msgspec.Struct, frozen=True, kw_only=True):
    status: Status
    worker: str
    ready: bool
    stalled: bool
    erase_within: float
    weak: dict[str, str]  # by model: the figure that makes its release's promise meaningless
    focus: Focus | None
    unknown: str | None  # the name that was asked for, if no model has it


async def take_snapshot(
    service: Service, history: History, model: str | None, span: str
) -> Snapshot:
    """With no `model`, the focus is on the first, preferring one that is held here."""
    status = await service.status()
    candidates = [entry for entry in status.models if not model or entry.name == model]
    focus = min(candidates, key=lambda entry: entry.live is None, default=None)
    weaknesses = {entry.name: _weakness(_release(service, entry.name)) for entry in status.models}
    return Snapshot(
        status=status,
        worker=socket.gethostname(),
        ready=service.ready(),
        stalled=service.stalled,
        erase_within=service.settings.erase_within,
        weak={name: weakness for name, weakness in weaknesses.items() if weakness},
        focus=_focus(service, history, focus.name, span) if focus else None,
        unknown=model if model and not focus else None,
    )


def _release(service: Service, name: str) -> Release | None:
    """Of a model in parts, any part's will do."""
    versions = map(service.catalog.version, part_names(name, service.parts_of(name)))
    return next((version for version in versions if isinstance(version, Release)), None)


def _weakness(release: Release | None) -> str | None:
    if release is None:
        return None
    own, budget = release.guarantee, release.guarantee.privacy
    of_budget = too_large(budget.epsilon, budget.delta) if budget else None
    return too_large(own.epsilon, own.delta) or of_budget


def _focus(service: Service, history: History, name: str, span: str) -> Focus:
    config = service.settings.config.models.get(name)
    release, readings = _release(service, name), history.readings(name, span)
    return Focus(
        name=name,
        label=config.label.column if config else None,
        classifies=bool(config and config.label.classes),
        exact=bool(config and family_of(config.method).exact),
        guarantee=release.guarantee if release else None,
        rule=release.rule.text if release and release.rule else None,
        charts=chart(readings) if readings else None,
        loaded_at=history.began_at(name) if readings else None,
    )
