"""Checks a model's stored entries against its ledger, so that nothing deleted is loaded again.

A Kafka replica that was away for longer than tombstones are kept still has what they deleted.
"""

from collections.abc import Collection, Iterable, Mapping
from functools import reduce
from itertools import islice
from operator import xor

from unlearnd.engine.dataset import fingerprint, record_digest
from unlearnd.schemas.errors import DamagedJournal
from unlearnd.schemas.journal import Census


def revived_records(
    model: str, records: Mapping[bytes, bytes], marked: Collection[bytes], census: Census | None
) -> set[bytes]:
    """The ids of deleted records among `records`, which come oldest first.

    Raises if the rest is not just what the ledger counted. A journal from before ledgers counted
    has only its marks to go by.
    """
    suspects = {id for id in marked if id in records}
    if census is None:
        return suspects

    def digest(ids: Iterable[bytes]) -> int:
        return reduce(xor, (fingerprint(id, record_digest(records[id])) for id in ids), 0)

    difference = digest(records) ^ int(census.digest, 16)
    for revived in (suspects, set()):  # a mark can come back too, over a readmitted record
        # A drop leaves no marks, but its records are older than all that remain.
        excess = len(records) - len(revived) - census.records
        revived |= set(islice((id for id in records if id not in revived), max(excess, 0)))
        if excess >= 0 and digest(revived) == difference:
            return revived
    raise DamagedJournal(
        f"the journal holds {len(records):,} records of {model}, and they are not the "
        f"{census.records:,} that its ledger counted"
    )


def closed_requests(numbers: Collection[bytes], census: Census | None) -> list[bytes]:
    """Stored requests that have had their receipts. They close in order, oldest first."""
    closed = len(numbers) - census.requests if census else 0
    return sorted(numbers, key=int)[: max(closed, 0)]
