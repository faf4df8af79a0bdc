"""A version in the making: all that a thread needs to noise it and to sign its receipts."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from unlearnd.engine.journal import Encoded
from unlearnd.learning.learner import Learner, Uncertified
from unlearnd.schemas.journal import Definition, OpenRequest
from unlearnd.schemas.outputs import (
    FORMAT,
    MAX_RELEASE_BYTES,
    Guarantee,
    Receipt,
    Release,
    Withdrawal,
    release_hash,
)
from unlearnd.schemas.rules import Rule
from unlearnd.schemas.signing import Keyring
from unlearnd.schemas.times import stamp


class Named(NamedTuple):
    """What a receipt says of its version."""

    version: int
    hash: str | None = None
    guarantee: Guarantee | None = None

    @classmethod
    def of(cls, published: Encoded) -> Self:
        version, data = published
        assert isinstance(version, Release | Withdrawal)
        guarantee = version.guarantee if isinstance(version, Release) else None
        return cls(version.version, release_hash(data), guarantee)


@dataclass(frozen=True)
class Notary:
    """Signs one model's receipts."""

    model: str
    guarantee: Guarantee  # the config's, for a version that is no release or is not out yet
    keyring: Keyring

    def receipt(self, asked: OpenRequest, sequence: int, named: Named) -> Encoded:
        receipt = Receipt(
            format=FORMAT,
            deployment=self.keyring.deployment,
            model=self.model,
            sequence=sequence,
            op=asked.op,
            request=asked.request,
            target=asked.target,
            removed=asked.removed,
            unattributed=asked.unattributed,
            models=asked.models,
            nonce=asked.nonce,
            repeats=asked.repeats,
            received_at=stamp(asked.received_at),
            version=named.version,
            release_hash=named.hash,
            guarantee=named.guarantee or self.guarantee,
            erase_by=stamp(asked.erase_by),
            suppressed_until=asked.suppressed_until,
            aliases=asked.aliases,
            as_typed=asked.as_typed,
            key_id=self.keyring.key_id,
            signature="",
        )
        return Encoded.of(self.keyring.sign(receipt))


@dataclass(frozen=True, kw_only=True)
class Draft:
    notary: Notary
    definition: Definition
    version: int
    withdraw: str | None  # the reason, if it is known already that there will be no model
    records: int | None
    position: int | None
    spent: int | None  # with this version
    wanted: int
    requests: dict[int, OpenRequest]
    last_sequence: int  # of the receipts before these

    def render(self, learner: Learner[Any] | None) -> list[Encoded]:
        """The version, then its receipts. The learner must have taken every step so far."""
        try:
            version = self._withdrawal(self.withdraw) if self.withdraw else self._release(learner)
        except Uncertified as error:
            version = self._withdrawal(str(error))
        named = Named.of(version)
        numbered = enumerate(self.requests.values(), self.last_sequence + 1)
        return [version, *(self.notary.receipt(r, n, named) for n, r in numbered)]

    def _release(self, learner: Learner[Any] | None) -> Encoded:
        assert learner is not None  # a retired model is always withdrawn
        config, fitted = self.definition.config, learner.release()
        release = Encoded.of(
            Release(
                format=FORMAT,
                model=self.notary.model,
                version=self.version,
                records=self.records,
                label=config.label,
                features=config.columns,
                guarantee=learner.guarantee,
                loss=None if isinstance(fitted, Rule) else config.loss,
                coefficients=None if isinstance(fitted, Rule) else fitted,
                rule=fitted if isinstance(fitted, Rule) else None,
                position=self.position,
                spent=self.spent,
            )
        )
        if len(release.data) > MAX_RELEASE_BYTES:
            raise Uncertified(
                f"too_large: a release may take {MAX_RELEASE_BYTES:,} bytes; use fewer parameters"
            )
        return release

    def _withdrawal(self, reason: str) -> Encoded:
        return Encoded.of(
            Withdrawal(
                format=FORMAT,
                model=self.notary.model,
                version=self.version,
                reason=reason,
                position=self.position,
                spent=self.spent,
            )
        )
