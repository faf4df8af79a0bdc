"""The answers of the HTTP routes that are not outputs themselves."""

from typing import Annotated, Any, Literal, NamedTuple, Self

import msgspec

from unlearnd.schemas.config import Privacy
from unlearnd.schemas.errors import UnlearndError
from unlearnd.schemas.events import MAX_SUBJECTS, Target, Targets
from unlearnd.schemas.features import Class
from unlearnd.schemas.keys import Key, WholeFloat
from unlearnd.schemas.outputs import Receipt, Rejection
from unlearnd.schemas.times import instant, stamp

MAX_BODY_BYTES = 16 * 2**20
_LAST_SECOND = instant("9999-12-31T23:59:59Z")
MAX_PREDICTIONS = 1000  # in one request


class Problem(msgspec.Struct, frozen=True):
    """Why a request was refused."""

    error: str
    code: str | None = None


class Ack(msgspec.Struct, frozen=True, kw_only=True):
    """Some events are durable."""

    events: int
    received_at: str  # no receipt or rejection of theirs is stamped earlier
    positions: dict[str, int]  # by model: a release with this `position` holds them
    rejected: list[Rejection]  # those known already; with Kafka, most come later


class Cursor(NamedTuple):
    """A receipt's place in the order of all receipts, which is the same on every worker."""

    received_at: str
    model: str = ""
    sequence: int = 0

    def __str__(self) -> str:
        return f"{self.received_at}/{self.model}/{self.sequence}"

    @classmethod
    def of(cls, receipt: Receipt) -> Self:
        return cls(receipt.received_at, receipt.model, receipt.sequence)

    @classmethod
    def parse(cls, text: str) -> Self:
        received_at, model, sequence = text.split("/")
        return cls(received_at, model, int(sequence))


CursorText = Annotated[str, msgspec.Meta(pattern="^[^/]*/[^/]*/[0-9]{1,18}$")]
Group = Literal["attention", "pending", "erased", "nothing_held"]  # how a request stands
Count = Annotated[int, msgspec.Meta(ge=1, le=2**31)]


class Conditions(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Which receipts to find. Conditions that are given must all hold."""

    request: str | None = None
    subject: str | int | WholeFloat | None = None
    id: str | int | WholeFloat | None = None
    target: Target | None = None
    since: str | None = None
    until: str | None = None  # before this time, or up to the end of this date

    def period(self) -> tuple[str | None, str | None]:
        """As stamps: the first is in it, and the second is not."""
        return _bound("since", self.since), _bound("until", self.until)


class Search(Conditions, kw_only=True):
    """Which receipts to find, oldest first."""

    model: str | None = None
    last: Count | None = None  # only the newest so many
    limit: Count | None = None  # only the oldest so many
    after: CursorText | None = None  # the last receipt of the page before: TIME/MODEL/SEQUENCE


class PageOfCases(Conditions, kw_only=True):
    """Which requests to find, newest first."""

    start: CursorText | None = None  # the `next` of the page before


class SignedPage(msgspec.Struct, frozen=True):
    documents: list[msgspec.Raw]  # receipts and statements, as they were signed
    next: str | None


class CaseSearch(PageOfCases, kw_only=True):
    """Which requests to list, newest first."""

    state: Group | None = None


class ReportOrder(Conditions, kw_only=True):
    """Which requests to report on."""

    state: Group | None = None
    op: Literal["delete", "forget", "drop"] | None = None
    model: str | None = None  # only its deletes and drops, since a person is in every model
    format: Literal["html", "csv", "jsonl"] = "html"


class People(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Asks what each model holds of some people."""

    subjects: Annotated[list[Key], msgspec.Meta(min_length=1, max_length=MAX_SUBJECTS)]


class Holding(msgspec.Struct, frozen=True, kw_only=True):
    """What one model holds of one person."""

    model: str
    records: int
    unattributed: int  # the model's records with no subject, which may be theirs
    suppressed: bool  # they were forgotten, so their adds are refused
    as_typed: int  # its records of journal format 1, which may be theirs, spelt otherwise


class Position(msgspec.Struct, frozen=True):
    """The latest version holds the model's events before this offset. None if it does not say."""

    position: int | None = None


class Holdings(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Asks which of some receipts' targets a model has records of."""

    model: str
    targets: Targets


class ToPredict(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    records: Annotated[list[dict[str, Any]], msgspec.Meta(max_length=MAX_PREDICTIONS)]


class Predictions(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An entry for each record, all from one version."""

    version: int
    predictions: list[Class]
    classes: tuple[Class, ...] | None = None  # the order of each record's probabilities
    probabilities: list[list[float]] | None = None


class Live(msgspec.Struct, frozen=True, kw_only=True):
    """Figures that only the worker holding a model has."""

    distance_bound: float
    tolerance: float
    steady_state_error: float | None
    deletions: int
    deletion_seconds: float | None  # the mean
    retrain_seconds: float | None
    lag: int
    as_typed: int = 0  # records that are still under the keys of journal format 1
    parts: int = 1  # of the model, that these figures are from
    release_overdue: float = 0.0  # seconds for which a version that is due has been awaited


class ModelStatus(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    method: str | None  # None for a model that has data but no section in the config
    state: Literal["waiting", "serving", "withdrawn"]
    reason: str | None
    version: int
    records: int | None
    privacy: Privacy | None
    spent: int
    receipts: int
    erased_through: int
    erase_by: str | None  # of the oldest deletion that is not yet erased
    live: Live | None
    parts: int = 1
    publish_by: str | None = None  # a deletion withdraws this private model unless it is published


class Obstacle(msgspec.Struct, frozen=True, kw_only=True):
    """Something that no erasure can finish past, until a person or time removes it."""

    cause: Literal["replica", "disk_space", "reader"]
    reason: str  # a clause for people, such as "broker 2 does not answer"
    broker: int | None = None


class Status(msgspec.Struct, frozen=True, kw_only=True):
    mode: Literal["embedded", "kafka"]
    deployment: str
    now: str
    erase_within: str
    models: list[ModelStatus]
    obstacles: list[Obstacle] = []


def _bound(name: str, text: str | None) -> str | None:
    if not text:
        return None
    whole_day = name == "until" and len(text) <= len("2027-01-31")
    try:
        return stamp(min(instant(text) + 86400 * whole_day, _LAST_SECOND))
    except (ValueError, OverflowError):
        raise UnlearndError(f"give `{name}` in ISO 8601, like 2027-01-31T09:00Z") from None
