"""What unlearnd emits. Readers ignore unknown fields and refuse an unknown `format`."""

import hashlib
from typing import Literal

import msgspec

from unlearnd.schemas.config import Loss, Privacy, Scope
from unlearnd.schemas.errors import UnlearndError
from unlearnd.schemas.features import Cross, Feature, Label
from unlearnd.schemas.rules import Rule

FORMAT = 1
RELEASE_FORMATS = (1, 2)  # a release has format 2 if a reader of format 1 would misread it
# With its key and framing, a release of this size fits Kafka's default message limit.
MAX_RELEASE_BYTES = 1_040_000

REJECTION_CODES = (
    "bad_json",
    "bad_event",
    "bad_value",
    "budget_spent",
    "interrupted",
    "no_room",
    "private_model",
    "reply",
    "suppressed",
    "too_deep",
    "too_large",
    "too_many_records",
    "unknown_label",
    "unknown_model",
    "unknown_op",
    "wrong_partition",
)

Coefficients = list[float | list[float]]  # softmax has a list for each class


class Guarantee(msgspec.Struct, frozen=True, kw_only=True):
    """The certificate's public half. Only with `iterations` does `noise` depend on the size."""

    method: str
    epsilon: float
    delta: float
    noise: float
    scope: Scope
    private: bool
    certified: bool = True  # false when the noise came from a seed
    privacy: Privacy | None = None


class Release(
    msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, dict=True, tag="release"
):
    """A published model: all that a consumer needs to predict."""

    format: int
    model: str
    version: int
    records: int | None  # a private model gives its declared size, if it has one
    label: Label
    features: tuple[Feature, ...]
    guarantee: Guarantee
    loss: Loss | None = None
    coefficients: Coefficients | None = None
    crosses: tuple[Cross, ...] = ()
    threshold: float | None = None  # the second class is predicted from this probability up
    rule: Rule | None = None
    position: int | None = None  # it holds the model's events before this offset; not if private
    spent: int | None = None  # how many releases of the privacy budget are used, with this one
    part: int | None = None
    parts: int | None = None


class Withdrawal(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, tag="withdrawn"):
    """A version that tells consumers to stop using the model."""

    format: int
    model: str
    version: int
    reason: str  # a code, then perhaps a colon and an explanation
    position: int | None = None
    spent: int | None = None
    part: int | None = None
    parts: int | None = None


class Ensemble(msgspec.Struct, frozen=True, kw_only=True, tag="ensemble"):
    """A model in parts, whose score is the mean of theirs. A reader puts it together."""

    format: int
    model: str
    version: int  # the sum of the parts'
    position: int
    parts: list[msgspec.Raw]  # their releases, as published

    @property
    def releases(self) -> list[Release]:
        decoded = (decode_output(bytes(part)) for part in self.parts)
        return [part for part in decoded if isinstance(part, Release)]


class Receipt(
    msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, dict=True, tag="receipt"
):
    """Signed proof of a deletion. It names the first version without the records."""

    format: int
    deployment: str
    model: str
    sequence: int
    op: Literal["delete", "forget", "drop"]
    request: str
    target: str | None  # the keyed hash of the id or subject
    removed: int
    unattributed: int | None  # for `forget`: the model's records that have no subject
    models: tuple[str, ...] | None  # for a `forget` with no model: all those in the config
    nonce: str | None  # as in the event
    repeats: str | None  # for `reapply`: when the original request was received
    received_at: str
    version: int
    release_hash: str | None
    guarantee: Guarantee
    erase_by: str
    suppressed_until: str | None  # a time, or "forever"
    aliases: tuple[str, ...] = ()  # the keyed hashes of other spellings that were tried
    as_typed: int = 0  # records of journal format 1 that may be the target's, spelt otherwise
    parts: int | None = None  # of the model, if `model` names one of them
    feed: bool = False  # nobody asked: the row left the source of a change feed or a sync
    actor: str | None = None  # who asked: the name of their token
    unlearned_at: str | None = None  # absent where `version` was not yet made
    key_id: str
    signature: str


class Statement(msgspec.Struct, frozen=True, kw_only=True, dict=True, tag="erased"):
    """Signed word that a model's deletions, up to a receipt, are physically erased."""

    format: int
    deployment: str
    model: str
    through_sequence: int
    erased_at: str
    stores: tuple[str, ...]
    key_id: str
    signature: str


class Tally(msgspec.Struct, kw_only=True):
    """What a sync has done so far, to a whole model or to one of its `parts`."""

    parts: int
    records: int  # when it began
    missing: int = 0  # of those, how many are still held, and were in no row or add since
    added: int = 0
    replaced: int = 0
    deleted: int = 0
    unchanged: int = 0
    suppressed: int = 0
    bad: int = 0


class Lookup(msgspec.Struct, frozen=True, kw_only=True):
    """What a whole model or one part holds of some subjects."""

    records: list[int]  # of each
    suppressed: list[bool]
    total: int  # all its records
    unattributed: int
    as_typed: int


class Rejection(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, tag="rejected"):
    """Why an event changed nothing, or a reply to it, and where it was. Never its values."""

    format: int
    code: str
    reason: str
    model: str | None
    request: str | None
    op: str | None = None
    partition: int
    offset: int
    index: int  # the event's place in its message or HTTP body, from 0
    received_at: str
    # With the code `reply`, which answers a question and rejects nothing: records by target.
    held: dict[str, int] | None = None
    lookup: Lookup | None = None  # the reply to a `holds` of subjects
    tally: Tally | None = None  # the reply to a `sync`


Version = Release | Withdrawal
Output = Release | Withdrawal | Receipt | Statement | Rejection
_Provable = Receipt | Release | Statement  # a signature or a hash covers its bytes


class _Envelope(msgspec.Struct):
    format: int
    type: object = None


_envelopes = msgspec.json.Decoder(_Envelope)
_outputs: msgspec.json.Decoder[Output | Ensemble] = msgspec.json.Decoder(Output | Ensemble)


def decode_output(data: bytes) -> Output:
    if isinstance(output := _decode(data), Ensemble):
        raise UnlearndError("this is a model in parts; read it with decode_version")
    return output


def _decode(data: bytes) -> Output | Ensemble:
    try:
        try:
            output = _outputs.decode(data)
        except msgspec.ValidationError:  # a later format may have any shape
            _check_format(*msgspec.structs.astuple(_envelopes.decode(data)))
            raise
    except msgspec.DecodeError as error:
        raise UnlearndError(f"not an unlearnd output: {error}") from None
    _check_format(output.format, output.__struct_config__.tag)
    if isinstance(output, _Provable):
        vars(output)["published"] = data
    return output


def _check_format(found: int, kind: object) -> None:
    if found not in (RELEASE_FORMATS if kind in ("release", "ensemble") else (FORMAT,)):
        raise UnlearndError(f"format {found} is not known to this version; upgrade unlearnd")


def as_published(signed: _Provable) -> bytes:
    """Its JSON, with any fields that its type lacks here: a signature or hash covers those too."""
    data: bytes | None = vars(signed).get("published")
    return data or msgspec.json.encode(signed)


def decode_version(data: bytes) -> Version | Ensemble:
    if not isinstance(version := _decode(data), Release | Withdrawal | Ensemble):
        raise UnlearndError("not a release or a withdrawal")
    return version


def release_hash(data: bytes) -> str:
    """What a receipt calls a version: the SHA-256 of its bytes as published."""
    return hashlib.sha256(data).hexdigest()
