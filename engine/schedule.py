"""When a model's next version is due, and whether it must be a withdrawal.

Without privacy a version follows every change. With privacy nothing that is decided here may
depend on the records, only on requests and the clock. The learner may still turn a release into a
withdrawal, and that spends a release of the budget.
"""

import math

from unlearnd.engine.erasure import starts_at
from unlearnd.engine.ledger import Ledger, State
from unlearnd.engine.settings import ServiceSettings
from unlearnd.schemas.journal import PendingErasure
from unlearnd.schemas.outputs import Release

AT_ONCE, NEVER = -math.inf, math.inf
MAX_OPEN_REQUESTS = 10_000  # then a version comes early, to bound memory and the size of a commit
_WAIT_FOR_RELEASE = 0.8  # the share of `erase_within` that a private model's deletion may wait


def version_due_at(ledger: Ledger) -> float:
    if ledger.draft:
        return NEVER
    if ledger.config.privacy:
        return min(_private_release_due_at(ledger), _private_withdrawal_due_at(ledger))
    if ledger.state is State.CURRENT:
        return NEVER
    if ledger.state is State.ASKED or len(ledger.open_requests) >= MAX_OPEN_REQUESTS:
        return AT_ONCE
    next_period = ledger.entry.released_at + (ledger.config.release_period or 0)
    return min([next_period, *map(starts_at, ledger.waiting_erasures)])


def withdrawal_reason(ledger: Ledger, records: int, now: float) -> str | None:
    """Why the version that is due holds no model, or None if it is to be a release."""
    private = ledger.config.privacy is not None
    releasable = _private_release_due_at(ledger) <= now if private else records > 0
    if ledger.entry.dropped and not releasable:
        return "dropped"
    if ledger.retired:
        return "retired: the model is no longer in the config"
    if releasable:
        return None
    if not private:
        return "empty"
    if not ledger.has_budget:
        return "budget_spent: a deletion came after the last release of the privacy budget"
    return "erasure_due: no release came in time for a deletion; send `publish`"


def publish_by(ledger: Ledger) -> float:
    """When a deletion withdraws a private model, unless a `publish` comes first."""
    serving = isinstance(ledger.latest, Release) and not ledger.retired
    if not (ledger.config.privacy and serving) or ledger.draft:
        return NEVER
    withdrawal = _private_withdrawal_due_at(ledger)
    return withdrawal if AT_ONCE < withdrawal < _private_release_due_at(ledger) else NEVER


def waits_until(erasure: PendingErasure, settings: ServiceSettings) -> float:
    """A private model's deletion waits for a release as long as its erasure can be on time."""
    wait = (erasure.erase_by - erasure.since) * _WAIT_FOR_RELEASE
    return erasure.since + wait - settings.purge_seconds


def _private_release_due_at(ledger: Ledger) -> float:
    if not ledger.has_budget:
        return NEVER
    if ledger.state is State.ASKED:
        return AT_ONCE
    period = ledger.config.release_period
    return ledger.entry.released_at + period if ledger.entry.periodic and period else NEVER


def _private_withdrawal_due_at(ledger: Ledger) -> float:
    if ledger.state is State.CURRENT:
        return NEVER
    if ledger.entry.dropped or not ledger.has_budget:
        return AT_ONCE
    deadlines = (waits_until(erasure, ledger.settings) for erasure in ledger.waiting_erasures)
    return min(deadlines, default=AT_ONCE)
