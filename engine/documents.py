"""Fills in a model's versions, receipts and statements. The ledger supplies their numbers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from unlearnd.engine.journal import Commit, Encoded
from unlearnd.learning.families import family_of
from unlearnd.schemas.journal import Definition, OpenRequest
from unlearnd.schemas.outputs import (
    FORMAT,
    MAX_RELEASE_BYTES,
    Guarantee,
    Receipt,
    Release,
    Statement,
    Withdrawal,
    release_hash,
)
from unlearnd.schemas.parts import part_number
from unlearnd.schemas.signing import Keyring
from unlearnd.schemas.times import stamp


class NoisedModel(NamedTuple):
    fields: dict[str, Any]  # of the release, such as its coefficients
    guarantee: Guarantee


class VersionReference(NamedTuple):
    """How a receipt refers to a version. One that is not out yet has only its number."""

    version: int
    hash: str | None = None
    guarantee: Guarantee | None = None

    @classmethod
    def of(cls, published: Encoded) -> Self:
        version, data = published
        assert isinstance(version, Release | Withdrawal)
        guarantee = version.guarantee if isinstance(version, Release) else None
        return cls(version.version, release_hash(data), guarantee)


@dataclass(repr=False)
class EarlyReceipts:
    """A version's receipts, made before it is staged so that no commit has to wait for them."""

    version: Encoded
    made_at: float
    after: int  # the number of the last receipt before them
    fill_in: Callable[[], list[Receipt]]  # any thread may call it
    made: Commit = field(default_factory=Commit)  # holds them, signed or not


@dataclass(frozen=True)
class Documents:
    """Receipts and statements leave here unsigned. `Commit.sign` signs them."""

    model: str
    definition: Definition
    keyring: Keyring

    def version(
        self, number: int, content: NoisedModel | str, records: int, position: int, spent: int
    ) -> Encoded:
        """A release, or a withdrawal for the reason given. Privacy hides counts and positions."""
        config, privacy = self.definition.config, self.definition.config.privacy
        header: dict[str, Any] = {"format": FORMAT, "model": self.model, "version": number}
        header |= {"spent": spent} if privacy else {"position": position}
        if self._parts:
            header |= {"part": part_number(self.model), "parts": self._parts}
        if isinstance(content, str):
            return Encoded.of(Withdrawal(**header, reason=content))
        release_header: dict[str, Any] = {**header, "format": config.release_format}
        release = Encoded.of(
            family_of(config.method).release(
                **release_header,
                **content.fields,
                records=privacy.records if privacy else records,
                label=config.label,
                features=config.columns,
                guarantee=content.guarantee,
            )
        )
        if len(release.data) <= MAX_RELEASE_BYTES:
            return release
        reason = f"too_large: a release may take {MAX_RELEASE_BYTES:,} bytes; use fewer parameters"
        return Encoded.of(Withdrawal(**header, reason=reason))

    def receipts(
        self,
        requests: Iterable[OpenRequest],
        after: int,
        first_without: VersionReference,
        made_at: float | None,
    ) -> list[Receipt]:
        """Numbered on from `after`. `made_at` is None for a version that is only promised."""
        keyring, parts = self.keyring, self._parts
        guarantee = first_without.guarantee or self.definition.guarantee
        return [
            Receipt(
                format=FORMAT,
                deployment=keyring.deployment,
                model=self.model,
                sequence=sequence,
                op=request.op,
                request=request.request,
                target=request.target,
                removed=request.removed,
                unattributed=request.unattributed,
                models=request.models,
                nonce=request.nonce,
                repeats=request.repeats,
                received_at=stamp(request.received_at),
                version=first_without.version,
                release_hash=first_without.hash,
                guarantee=guarantee,
                erase_by=stamp(request.erase_by),
                suppressed_until=request.suppressed_until,
                aliases=request.aliases,
                as_typed=request.as_typed,
                parts=parts,
                feed=request.feed,
                actor=request.actor,
                unlearned_at=None if made_at is None else stamp(max(made_at, request.received_at)),
                key_id=keyring.key_id,
                signature="",
            )
            for sequence, request in enumerate(requests, after + 1)
        ]

    def statement(self, through: int, stores: tuple[str, ...], now: float) -> Statement:
        return Statement(
            format=FORMAT,
            deployment=self.keyring.deployment,
            model=self.model,
            through_sequence=through,
            erased_at=stamp(now),
            stores=stores,
            key_id=self.keyring.key_id,
            signature="",
        )

    @property
    def _parts(self) -> int | None:
        return parts if (parts := self.definition.config.parts) > 1 else None
