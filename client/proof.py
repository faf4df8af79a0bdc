"""Checks receipts and erasure statements, with no need to trust whoever handed them over."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

from unlearnd.schemas.errors import UnlearndError
from unlearnd.schemas.events import Delete, Drop, Forget, Resume
from unlearnd.schemas.outputs import Receipt, Statement, as_published, decode_output
from unlearnd.schemas.parts import part_names, whole
from unlearnd.schemas.signing import Forgery, PublicKeys
from unlearnd.schemas.times import instant

State = Literal["overdue", "unlearned", "erased"]
WORST_FIRST = get_args(State)


@dataclass(frozen=True)
class Verdict:
    """What a receipt proves, and what it does not."""

    receipt: Receipt
    statement: Statement | None
    state: State
    lacking: tuple[str, ...] = ()  # models that the request reached, whose receipts are not here
    readmitted: bool | None = None  # None if no service has said

    @property
    def incomplete(self) -> bool:
        return bool(self.receipt.unattributed or self.receipt.as_typed or self.lacking)

    @property
    def late(self) -> bool:
        return self.statement is not None and self.statement.erased_at > self.receipt.erase_by

    @property
    def buts(self) -> list[str]:
        found = {"INCOMPLETE": self.incomplete, "LATE": self.late, "READMITTED": self.readmitted}
        return [f"BUT {word}" for word, holds in found.items() if holds]

    @property
    def endings(self) -> list[str]:
        """What a reader must not miss."""
        nothing_held = not (self.receipt.removed or self.incomplete or self.readmitted)
        return ["NOTHING HELD"] * nothing_held + self.buts


def authenticate(
    documents: Iterable[bytes | Receipt | Statement], keys: PublicKeys
) -> list[Receipt | Statement]:
    """Decode receipts and statements, or raise `Forgery` for one that `keys` did not sign."""
    signed: list[Receipt | Statement] = []
    for number, document in enumerate(documents, 1):
        data = as_published(document) if isinstance(document, Receipt | Statement) else document
        try:
            if not isinstance(output := decode_output(data), Receipt | Statement):
                raise UnlearndError("not a receipt or an erasure statement")
            keys.verify(data)
        except Forgery as error:
            raise Forgery(f"entry {number} is NOT VALID: {error}") from None
        except UnlearndError as error:
            raise UnlearndError(f"entry {number}: {error}") from None
        signed.append(output)
    return signed


def judge(
    signed: Iterable[Receipt | Statement],
    now: float,
    held: Mapping[str, Container[str]] | None = None,
) -> list[Verdict]:
    """Pair each authentic receipt with the first statement that covers it.

    `held` has the targets that each model has records of now, where the service has said.
    """
    documents = list(signed)
    receipts = [document for document in documents if isinstance(document, Receipt)]
    statements = _Statements(d for d in documents if isinstance(d, Statement))
    present = {(r.request, r.nonce, r.target, r.model) for r in receipts}

    def verdict(receipt: Receipt) -> Verdict:
        statement = statements.first_to_cover(receipt)
        overdue = now > instant(receipt.erase_by)
        event = receipt.request, receipt.nonce, receipt.target
        reached = dict.fromkeys([*(receipt.models or ()), *_siblings(receipt)])
        readmitted = None if receipt.target else False
        if held and receipt.model in held:
            readmitted = any(target in held[receipt.model] for target in _targets(receipt))
        return Verdict(
            receipt,
            statement,
            "erased" if statement else "overdue" if overdue else "unlearned",
            lacking=tuple(m for m in reached if (*event, m) not in present),
            readmitted=readmitted,
        )

    return list(map(verdict, receipts))


def targets_by_model(receipts: Iterable[Receipt]) -> dict[str, list[str]]:
    targets: dict[str, list[str]] = defaultdict(list)
    for receipt in receipts:
        targets[receipt.model] += _targets(receipt)
    return targets


def repeat_events(
    receipts: Sequence[Receipt], models: Mapping[str, int], request: str
) -> list[Delete | Forget | Drop]:
    """Events that do again what the receipts record. `models` gives each one's parts now."""
    events: list[Delete | Forget | Drop] = []
    unnumbered: list[Delete | Forget | Drop] = []  # they follow once each part has resumed
    repeated = {(r.request, r.nonce, r.target, r.model) for r in receipts}
    for receipt in sorted(receipts, key=lambda r: -r.sequence):  # so that no number is used twice
        model, at = whole(receipt.model), instant(receipt.repeats or receipt.received_at)
        if models.get(model) == (receipt.parts or 1):
            resume = Resume(receipt.version, receipt.sequence, at)
            events.append(_repeat(receipt, receipt.model, resume, request))
            event = receipt.request, receipt.nonce, receipt.target
            lacking = [part for part in _siblings(receipt) if (*event, part) not in repeated]
            repeated.update((*event, part) for part in lacking)
            unnumbered += (_repeat(receipt, part, Resume(0, 0, at), request) for part in lacking)
        elif model in models and receipt.op != "drop":
            # Its record may be in any part now. The drop that allowed that change is done already.
            unnumbered.append(_repeat(receipt, model, Resume(0, 0, at), request))
    events += unnumbered
    everywhere = {(r.target, r.aliases) for r in receipts if r.models is not None}
    return [*events, *(Forget(target=t, aliases=a, request=request) for t, a in everywhere)]


def _repeat(receipt: Receipt, model: str, resume: Resume, request: str) -> Delete | Forget | Drop:
    if receipt.op == "drop":
        return Drop(model=model, resume=resume, request=request)
    kind = partial(Delete, feed=receipt.feed) if receipt.op == "delete" else partial(Forget)
    target, aliases = receipt.target, receipt.aliases
    return kind(model=model, target=target, aliases=aliases, resume=resume, request=request)


def _siblings(receipt: Receipt) -> list[str]:
    """The parts that the same event reached. For a whole model that is itself."""
    return part_names(whole(receipt.model), receipt.parts or 1) if receipt.op != "delete" else []


def _targets(receipt: Receipt) -> tuple[str, ...]:
    return (receipt.target, *receipt.aliases) if receipt.target else ()


class _Statements:
    def __init__(self, statements: Iterable[Statement]) -> None:
        self._rising: dict[str, list[Statement]] = defaultdict(list)  # each covers more, and later
        for statement in sorted(statements, key=lambda statement: statement.erased_at):
            earlier = self._rising[statement.model]
            if not earlier or statement.through_sequence > earlier[-1].through_sequence:
                earlier.append(statement)

    def first_to_cover(self, receipt: Receipt) -> Statement | None:
        rising = self._rising[receipt.model]
        place = bisect_left(rising, receipt.sequence, key=lambda s: s.through_sequence)
        return rising[place] if place < len(rising) else None
