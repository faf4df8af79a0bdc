"""The events that users produce, and how bytes become one or a reason for refusing it."""

import json
import re
import secrets
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any, Literal, Self, get_args

import msgspec

from unlearnd.schemas.errors import UnlearndError
from unlearnd.schemas.json_arrays import UNREADABLE, array_items, masked
from unlearnd.schemas.keys import KEY_RULE, Key
from unlearnd.schemas.outputs import FORMAT, Lookup, Rejection, Tally
from unlearnd.schemas.parts import MODEL_OR_PART, whole
from unlearnd.schemas.times import stamp

MAX_EVENT_BYTES = 1_000_000
MAX_MESSAGE_EVENTS = 100_000  # in a Kafka message or an HTTP body
MAX_NESTING = 32
_REQUEST_BYTES = 12  # of a name that we make up
MAX_REQUEST_LENGTH = 256
MAX_TARGETS = 10_000  # in one question
MAX_SUBJECTS = 2000
MAX_SYNC_DELETES = 5000  # in one step, so that other requests wait little

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_REQUEST_LENGTH)]
Request = Name | Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Target = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{32}$", max_length=32)]
Targets = Annotated[tuple[Target, ...], msgspec.Meta(max_length=MAX_TARGETS)]
Aliases = Annotated[tuple[Target, ...], msgspec.Meta(max_length=8)]
Ordinal = Annotated[int, msgspec.Meta(ge=0, le=2**48)]


class _Event(msgspec.Struct, kw_only=True, omit_defaults=True, tag_field="op", tag=str.lower):
    request: Request | None = None


class Add(_Event, kw_only=True):
    """Add a record, or replace the one with this id."""

    model: str
    id: Key
    record: dict[str, Any]
    subject: Key | None = None
    readmit: bool = False
    feed: bool = False  # from a change feed, which may readmit the ids that it deleted itself
    keep: tuple[str, ...] = ()  # columns whose stored value stays; for models with a `source`
    reply: bool = False  # say so if `readmit` brings the record back
    # What the same cells were read as in journal format 1, where a reader now restores them.
    former_id: Key | None = None
    former_subject: Key | None = None


class Resume(msgspec.Struct, frozen=True):
    """The receipt that an event repeats after a restore. Its numbers are not used again."""

    version: Ordinal
    sequence: Ordinal
    received_at: Annotated[float, msgspec.Meta(ge=0, le=1e11)]  # Unix time


class _Removal(_Event, kw_only=True):
    nonce: Name | None = None  # the receipt repeats it, which tells apart calls with one `request`
    resume: Resume | None = None
    actor: Name | None = None  # over HTTP, the service puts the name of the sender's token here


class Delete(_Removal, kw_only=True):
    """Delete one record, by its id or by a receipt's target."""

    model: str
    id: Key | None = None
    target: Target | None = None
    aliases: Aliases = ()  # of the same receipt
    former_id: Key | None = None
    feed: bool = False  # the row left its source, so a feed or a sync may bring it back

    def __post_init__(self) -> None:
        if (self.id is None) == (self.target is None):
            raise ValueError("give exactly one of `id` and `target`")


class Forget(_Removal, kw_only=True):
    """Delete all of a subject's records, from one model or from all."""

    model: str | None = None
    subject: Key | None = None
    target: Target | None = None
    aliases: Aliases = ()  # of the same receipt

    def __post_init__(self) -> None:
        if (self.subject is None) == (self.target is None):
            raise ValueError("give exactly one of `subject` and `target`")


class Publish(_Event, kw_only=True):
    """Ask for a release now."""

    model: str
    unless_private: bool = False  # spend no budget: a private model answers with a rejection


class Drop(_Removal, kw_only=True):
    """Erase a whole model. Its receipts, suppressions and spent budget stay."""

    model: str


class Holds(_Event, kw_only=True):
    """Ask for the records of some receipts' targets, or else of some subjects. It gets a reply."""

    model: str
    targets: Targets = ()
    # Each subject as the keyed hashes of its spellings.
    subjects: Annotated[tuple[Aliases, ...], msgspec.Meta(max_length=MAX_SUBJECTS)] = ()


class Sync(_Event, kw_only=True):
    """One step of making a model's records equal a file's. Each part replies with its tally."""

    model: str
    run: Name
    step: Literal["begin", "rehearse", "count", "delete", "end"]  # a dry run begins with `rehearse`
    receipts: Name | None = None  # the request that `delete` issues its receipts under
    actor: Name | None = None


class SyncRow(_Event, kw_only=True, tag="sync_row"):
    """A row of that file. It is no `add`, so that a worker without `sync` cannot apply it."""

    model: str
    run: Name
    id: Key
    record: dict[str, Any] | None = None  # None for a bad row, whose record stays as it is
    subject: Key | None = None
    former_id: Key | None = None
    former_subject: Key | None = None


Event = Add | Delete | Forget | Publish | Drop | Holds | Sync | SyncRow
# To `holds`, each target's number of records, or a `Lookup` of its subjects. To an add that
# readmits a record, {the hash of its subject, or else of its id: 1}, so that people can be counted.
Reply = dict[str, int] | Lookup | Tally


class BadEvent(UnlearndError):
    """Why an event is rejected. The reason never holds a value from it."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code = code

    def bare(self) -> Self:
        """Fit to be kept. Its frames would hold every event of the batch, in a cycle."""
        self.__context__ = None
        return self.with_traceback(None)


def unknown_model() -> BadEvent:
    return BadEvent("unknown_model", "field 'model' names no model in the config")


def new_request() -> str:
    return secrets.token_hex(_REQUEST_BYTES)


def new_requests() -> Iterator[str]:
    """Names drawn in blocks, since each call to the operating system gives up the GIL."""
    while True:
        yield from secrets.token_bytes(256 * _REQUEST_BYTES).hex(" ", _REQUEST_BYTES).split()


def answers(name: str | None, request: str) -> bool:
    """Whether an output belongs to a request, or to a part of it named REQUEST/PART."""
    return name is not None and (name == request or name.startswith(request + "/"))


class _Address(msgspec.Struct):
    model: str


class _Names(msgspec.Struct):
    model: str | None = None
    request: str | int | None = None
    op: str | None = None


_events: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)
_addresses = msgspec.json.Decoder(_Address)
_names = msgspec.json.Decoder(_Names)
_KINDS = {kind.__struct_config__.tag: kind for kind in get_args(Event)}
OPS = tuple(map(str, _KINDS))
_LINE = re.compile(rb"\S.*")
_TOO_DEEP = f"the event is nested more than {MAX_NESTING} levels deep"


def split_message(message: bytes, limit: int | None = MAX_MESSAGE_EVENTS) -> list[bytes]:
    """The events of one message, still encoded, so that a bad one leaves the others whole.

    It stops at the first event past the limit, which is enough to show that there are too many.
    """
    message = message.removeprefix(BOM_UTF8).strip()
    events = array_items(message, limit and limit + 1) if message.startswith(b"[") else None
    return [message] if events is None else events


def split_body(body: bytes, limit: int | None = None) -> list[bytes]:
    """The events of an HTTP body or a file: one JSON value, or JSON lines."""
    body, most = body.removeprefix(BOM_UTF8).strip(), limit and limit + 1
    if is_array := body.startswith(b"["):
        if (events := array_items(body, most)) is not None:
            _check_count(events, limit)
            return events
    elif _is_json(body):
        return [body]
    lines = [line[0] for line in islice(_LINE.finditer(body.replace(b"\r", b"\n")), most)]
    if is_array and (len(lines) == 1 or not lines[0].rstrip().endswith(b"]")):
        return [body]  # a broken array is one bad message, even if it spans lines
    _check_count(lines, limit)
    events = []
    for line in lines:
        events += split_message(line, limit)
        _check_count(events, limit)
    return events


def _check_count(events: list[bytes], limit: int | None) -> None:
    if limit and len(events) > limit:
        raise BadEvent("too_large", f"send at most {limit:,} events in one request")


def pack(events: Iterable[bytes]) -> Iterator[bytes]:
    """Join encoded events into messages that fit Kafka, in order."""
    batch: list[bytes] = []
    size = 0
    for event in events:
        alone = not _is_plain(event)  # or it could make a whole array unreadable
        if batch and (alone or size + len(event) > MAX_EVENT_BYTES // 2):
            yield b"[%b]" % b",".join(batch)
            batch, size = [], 0
        if alone:
            yield event
        else:
            batch.append(event)
            size += len(event) + 1
    if batch:
        yield b"[%b]" % b",".join(batch)


def check_size(data: bytes) -> None:
    if len(data) > MAX_EVENT_BYTES:
        reason = f"the event takes {len(data):,} bytes, and the limit is {MAX_EVENT_BYTES:,}"
        raise BadEvent("too_large", reason)


def decode_event(data: bytes) -> Event:
    check_size(data)
    if shallow := _surely_shallow(data):
        try:
            return _events.decode(data)
        except UNREADABLE:
            pass
    document = _parse(data)
    if not shallow:
        _check_depth(document)
    return _convert(document)


def model_of(data: bytes) -> str | None:
    """The whole model that an event is for, without decoding the rest."""
    try:
        model = _addresses.decode(data).model
    except UNREADABLE:
        model = identify(data)[0] or ""
    return whole(model) if MODEL_OR_PART.fullmatch(model) else None


def identify(data: bytes) -> tuple[str | None, str | None, str | None]:
    """The model, the request and the op of an event that may be bad, where they can be read."""
    model, request, op = _read_names(data)
    return (
        model if isinstance(model, str) and MODEL_OR_PART.fullmatch(model) else None,
        str(request)[:MAX_REQUEST_LENGTH] if isinstance(request, str | int) else None,
        str(op) if op in OPS else None,
    )


def reject(data: bytes, error: BadEvent, where: tuple[int, int, int], at: float) -> Rejection:
    """`where` is the partition, the offset and the place in the message."""
    model, request, op = identify(data)
    partition, offset, index = where
    return Rejection(
        format=FORMAT,
        code=error.code,
        reason=str(error),
        model=model,
        request=request,
        op=op,
        partition=partition,
        offset=offset,
        index=index,
        received_at=stamp(at),
    )


def reply(data: bytes, answer: Reply, where: tuple[int, int, int], at: float) -> Rejection:
    """An answer, in the one form that goes back to an event's sender on every transport."""
    harmless = BadEvent("reply", "nothing was rejected: the event asked for this reply")
    field = {dict: "held", Lookup: "lookup", Tally: "tally"}[type(answer)]
    return msgspec.structs.replace(reject(data, harmless, where, at), **{field: answer})


def _surely_shallow(data: bytes) -> bool:
    lists = data.count(b"[") if data.find(b"[") >= 0 else 0  # finding none is much quicker
    return lists + data.count(b"{") <= MAX_NESTING


def _is_plain(data: bytes) -> bool:
    return _is_json(data) and _surely_shallow(data)


def _is_json(data: bytes) -> bool:
    try:
        msgspec.json.decode(data, type=msgspec.Raw)
    except UNREADABLE:
        return False
    return True


def _read_names(data: bytes) -> tuple[object, ...]:
    """An event past the size limit is never parsed, as its values could take any memory."""
    if not data.lstrip().startswith(b"{"):
        return None, None, None
    with suppress(*UNREADABLE):
        return msgspec.structs.astuple(_names.decode(data))
    with suppress(BadEvent, *UNREADABLE):
        if len(data) > MAX_EVENT_BYTES:
            return msgspec.structs.astuple(_names.decode(masked(data)))
        document = _parse(data)
        return document.get("model"), document.get("request"), document.get("op")
    return None, None, None


def _parse(data: bytes) -> dict[str, Any]:
    """The slow way. It lets NaN through, so that the rejection can name the field."""
    try:
        document = json.loads(data.decode())
        if b"\\u" in data:
            json.dumps(document, ensure_ascii=False).encode()  # refuses half a surrogate pair
    except json.JSONDecodeError as error:
        raise BadEvent("bad_json", f"not JSON: {error.msg} at character {error.pos}") from None
    except UnicodeError:
        raise BadEvent("bad_json", "the event is not UTF-8 text") from None
    except ValueError:
        raise BadEvent("bad_json", "the event holds a number with too many digits") from None
    except RecursionError:
        raise BadEvent("too_deep", _TOO_DEEP) from None
    if not isinstance(document, dict):
        raise BadEvent("bad_event", "an event must be a JSON object")
    return document


def _check_depth(document: dict[str, Any]) -> None:
    level: list[Any] = [document]
    for _ in range(MAX_NESTING):
        inside = (i for item in level for i in (item.values() if isinstance(item, dict) else item))
        level = [item for item in inside if type(item) in (dict, list)]
    if level:
        raise BadEvent("too_deep", _TOO_DEEP)


def _convert(document: dict[str, Any]) -> Event:
    if document.get("op") not in OPS:
        raise BadEvent("unknown_op", f"field 'op' must be one of {', '.join(OPS)}")
    try:
        event: Event = msgspec.convert(document, _KINDS[document["op"]])
    except msgspec.ValidationError as error:  # msgspec names types and fields, not values
        cause, _, field = str(error).partition(" - at `$.")
        if field[:-1] in ("id", "subject") and "length" not in cause:
            raise BadEvent("bad_event", f"field '{field[:-1]}' {KEY_RULE}") from None
        raise BadEvent("bad_event", f"field '{field[:-1]}': {cause}" if field else cause) from None
    return event
