"""A case is one request for one person or record, over all the models and parts that it reached.

It puts `proof.judge`'s verdicts into plain words, for reports and the dashboard.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from unlearnd.client.proof import WORST_FIRST, Verdict, judge
from unlearnd.schemas.outputs import Receipt
from unlearnd.schemas.parts import whole
from unlearnd.schemas.status import Group

_BUTS = ("BUT READMITTED", "BUT INCOMPLETE", "BUT LATE")  # worst first


class CaseKey(NamedTuple):
    request: str
    op: str
    target: str | None
    model: str | None  # a subject is one person in every model, but an id is one model's


class Case(msgspec.Struct, frozen=True, kw_only=True):
    request: str
    op: str
    target: str | None
    models: list[str]
    actors: list[str]
    nonces: list[str]
    removed: int
    received_at: str
    unlearned_at: str | None  # None if a receipt does not say
    erased_at: str | None
    erase_by: str
    state: str  # the worst of its receipts', as `verify` says them
    endings: list[str]
    verdict: str  # both of those, in words
    group: Group
    sure: bool  # False if a readmission could not be ruled out
    notes: list[str]

    @property
    def rank(self) -> tuple[object, ...]:
        """Sorts the worst first."""
        buts = [but not in self.endings for but in _BUTS]
        settled = self.state == "erased", self.group == "nothing_held"
        return self.state != "overdue", *buts, *reversed(settled), self.received_at


class Forgotten(NamedTuple):
    """What came of forgetting one person."""

    target: str
    removed: int
    doubts: list[str]  # why some record of theirs may remain
    receipts: list[Receipt]


def case_key(receipt: Receipt) -> CaseKey:
    model = None if receipt.op == "forget" else whole(receipt.model)
    return CaseKey(receipt.request, receipt.op, receipt.target, model)


def cases_of(verdicts: Iterable[Verdict]) -> dict[CaseKey, Case]:
    """In the order of their first verdicts."""
    return {key: _case(key, its) for key, its in _by_case(verdicts).items()}


def forgotten_by_nonce(receipts: Iterable[Receipt]) -> dict[str | None, Forgotten]:
    outcomes: dict[str | None, Forgotten] = {}
    for key, verdicts in _by_case(judge(receipts, now=0)).items():
        own = [verdict.receipt for verdict in verdicts]
        outcome = Forgotten(str(key.target), sum(r.removed for r in own), [*_doubts(verdicts)], own)
        outcomes |= {receipt.nonce: outcome for receipt in own}
    return outcomes


def _by_case(verdicts: Iterable[Verdict]) -> dict[CaseKey, list[Verdict]]:
    cases = defaultdict(list)
    for verdict in verdicts:
        cases[case_key(verdict.receipt)].append(verdict)
    return cases


def _case(key: CaseKey, every: Sequence[Verdict]) -> Case:
    receipts, verdicts = [verdict.receipt for verdict in every], _without_repeats(every)
    state = min((verdict.state for verdict in verdicts), key=WORST_FIRST.index)
    found = {but for verdict in verdicts for but in verdict.buts}
    if not any(_doubts(verdicts)):  # a repeat may have cleared them
        found.discard("BUT INCOMPLETE")
    buts = [but for but in _BUTS if but in found]
    nothing_held = not any(r.removed for r in receipts) and found <= {"BUT LATE"}
    # The deadline is that of the receipt which decides the verdict, or else was erased last.
    worst = min(
        verdicts, key=lambda v: (WORST_FIRST.index(v.state), not v.late, v.receipt.erase_by)
    )
    erased = {v.statement.erased_at: v for v in verdicts if v.statement}
    if state == "erased" and not worst.late:
        worst = erased[max(erased)]
    unlearned = [v.receipt.unlearned_at for v in verdicts if v.receipt.unlearned_at]
    group: Group = "nothing_held" if nothing_held else "erased" if state == "erased" else "pending"
    word = "Nothing held" if nothing_held and state != "overdue" else state.capitalize()
    if word == "Unlearned" and any(map(_awaits_release, verdicts)):
        word = "Accepted"
    endings = " and ".join(but.removeprefix("BUT ").lower() for but in buts)
    return Case(
        request=key.request,
        op=key.op,
        target=key.target,
        models=sorted({whole(r.model) for r in receipts}),
        actors=sorted({r.actor for r in receipts if r.actor}),
        nonces=sorted({r.nonce for r in receipts if r.nonce}),
        removed=sum(r.removed for r in receipts),
        received_at=min(r.received_at for r in receipts),
        unlearned_at=max(unlearned) if len(unlearned) == len(verdicts) else None,
        erased_at=max(erased) if state == "erased" else None,
        erase_by=worst.receipt.erase_by,
        state=state,
        endings=["NOTHING HELD"] if nothing_held else buts,
        verdict=f"{word}, {'and' if state == 'overdue' else 'but'} {endings}" if buts else word,
        group="attention" if buts or state == "overdue" else group,
        sure=all(verdict.readmitted is not None for verdict in verdicts),
        notes=[*_notes(verdicts)],
    )


def _without_repeats(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """A request that is sent again, and finds nothing new, must not move its times."""
    kept, seen = [], set()
    for verdict in verdicts:
        finding = verdict.receipt.model, verdict.incomplete
        if verdict.receipt.removed or finding not in seen:
            kept.append(verdict)
        seen.add(finding)
    return kept


def _notes(verdicts: Sequence[Verdict]) -> Iterator[str]:
    def models(holds: Iterable[object]) -> str:
        found = (v.receipt.model for v, held in zip(verdicts, holds, strict=True) if held)
        return ", ".join(sorted(set(map(whole, found))))

    if names := models(v.state == "overdue" for v in verdicts):
        yield f"The deadline has passed, and erasure is not confirmed for {names}."
    if names := models(v.readmitted for v in verdicts):
        yield f"Records were added again afterwards, and are now in {names}."
    yield from _doubts(verdicts)
    if names := models(v.late for v in verdicts):
        yield f"Erasure came after the deadline for {names}."
    if names := models(map(_awaits_release, verdicts)):
        yield f"The records leave {names} with its first version after the request."
    if names := models(v.readmitted is None for v in verdicts):
        yield f"It could not be checked whether records were added again to {names}."
    if names := models(not v.receipt.guarantee.certified for v in verdicts):
        yield f"Not certified: {names} ran with test settings."
    if all(v.receipt.feed for v in verdicts):
        yield "The row was deleted at its source."
    if repeats := [v.receipt.repeats for v in verdicts if v.receipt.repeats]:
        yield f"It repeats a request of {min(repeats)[:10]}, after a restore from backup."


def _doubts(verdicts: Sequence[Verdict]) -> Iterator[str]:
    latest = {verdict.receipt.model: verdict.receipt for verdict in verdicts}.values()
    for field, kind in ("unattributed", "with no subject"), ("as_typed", "under older spellings"):
        counts: Counter[str] = Counter()
        for receipt in latest:
            counts[whole(receipt.model)] += getattr(receipt, field) or 0
        for model, count in sorted((+counts).items()):
            records = "1 record" if count == 1 else f"{count:,} records"
            yield f"The model {model} kept {records} {kind}, which may be theirs."
    if lacking := sorted({whole(model) for verdict in verdicts for model in verdict.lacking}):
        yield f"A receipt is missing from {', '.join(lacking)}, perhaps only for now."


def _awaits_release(verdict: Verdict) -> bool:
    """A private model's receipt comes before the version that it names."""
    receipt = verdict.receipt
    promised = receipt.guarantee.private and receipt.release_hash is None
    return promised and bool(receipt.removed) and verdict.statement is None
