"""Checks receipts and erasure statements, with no need to trust whoever handed them over."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from unlearnd.schemas.errors import UnlearndError
from unlearnd.schemas.events import Delete, Drop, Forget, Resume
from unlearnd.schemas.outputs import Receipt, Statement, decode_output
from unlearnd.schemas.signing import Forgery, PublicKeys
from unlearnd.schemas.times import instant


@dataclass(frozen=True)
class Verdict:
    receipt: Receipt
    statement: Statement | None
    state: Literal["unlearned", "erased", "overdue"]


def authenticate(documents: Iterable[bytes], keys: PublicKeys) -> list[Receipt | Statement]:
    """Decode receipts and statements, or raise `Forgery` for one that `keys` did not sign."""
    signed: list[Receipt | Statement] = []
    for number, data in enumerate(documents, 1):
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


def judge(signed: Iterable[Receipt | Statement], now: float) -> list[Verdict]:
    """Pair each authentic receipt with the first statement that covers it."""
    documents = list(signed)
    statements = [document for document in documents if isinstance(document, Statement)]
    statements.sort(key=lambda statement: statement.erased_at)
    verdicts = []
    for receipt in (document for document in documents if isinstance(document, Receipt)):
        statement = next((s for s in statements if _covers(s, receipt)), None)
        late = now > instant(receipt.erase_by)
        verdicts.append(
            Verdict(
                receipt, statement, "erased" if statement else "overdue" if late else "unlearned"
            )
        )
    return verdicts


def repeat_events(
    receipts: Sequence[Receipt], models: Container[str], request: str
) -> list[Delete | Forget | Drop]:
    """Events that do again what the receipts record, in a service that has these `models`."""
    events: list[Delete | Forget | Drop] = []
    for receipt in sorted((r for r in receipts if r.model in models), key=lambda r: -r.sequence):
        # The newest goes first, so that no number is used twice.
        model = receipt.model
        resume = Resume(
            receipt.version, receipt.sequence, instant(receipt.repeats or receipt.received_at)
        )
        if receipt.op == "drop":
            events.append(Drop(model=model, resume=resume, request=request))
        else:
            kind = Delete if receipt.op == "delete" else Forget
            events.append(kind(model=model, target=receipt.target, resume=resume, request=request))
    everywhere = {receipt.target for receipt in receipts if receipt.models is not None}
    return [*events, *(Forget(target=target, request=request) for target in everywhere)]


def _covers(statement: Statement, receipt: Receipt) -> bool:
    return statement.model == receipt.model and statement.through_sequence >= receipt.sequence
