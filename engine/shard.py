"""The models of one partition: routes each event, and gathers their changes into commits."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from unlearnd.engine.drafts import Draft
from unlearnd.engine.journal import Commit, Encoded, Forward
from unlearnd.engine.model import Model
from unlearnd.engine.suppressions import Suppressions
from unlearnd.engine.terms import Terms
from unlearnd.schemas.config import NAME
from unlearnd.schemas.errors import StorageError
from unlearnd.schemas.events import (
    MAX_MESSAGE_EVENTS,
    Add,
    BadEvent,
    Delete,
    Drop,
    Forget,
    Publish,
    decode_event,
    new_request,
    pack,
    reject,
)
from unlearnd.schemas.journal import (
    EVERY_MODEL,
    JOURNAL_FORMAT,
    LEDGER,
    MARK,
    SHARD,
    ShardLedger,
    journal_key,
    split_key,
)
from unlearnd.schemas.outputs import Rejection


class Message(NamedTuple):
    events: Sequence[bytes]
    received_at: float
    offset: int | None = None  # None takes the next
    forwarded: bool = False
    no_room: str | None = None  # why its adds are refused, while the store is short of space


class Applied(NamedTuple):
    models: set[str]  # those that the events reached
    rejections: list[Rejection]
    position: int


class Shard:
    """Built from a journal's entries. Whatever changes is staged, until `take_commit`."""

    def __init__(
        self, terms: Terms, entries: Mapping[bytes, bytes], now: float, partition: int = 0
    ) -> None:
        self.terms = terms
        self.partition = partition
        self.ledger = _open_ledger(terms, entries.get(journal_key(SHARD)))
        self._clock = 0.0  # when the latest applied message was received
        self._commit = Commit()
        self._committed: dict[bytes, bytes] = {}  # ledgers, as last staged

        stored: dict[str, dict[bytes, dict[bytes, bytes]]] = defaultdict(lambda: defaultdict(dict))
        for key, value in entries.items():
            kind, model, suffix = split_key(key)
            stored[model][kind][suffix] = value
        self._forgotten = Suppressions(EVERY_MODEL, self._commit, stored[EVERY_MODEL][MARK])
        configured = {name for name in terms.config.models if terms.partition_of(name) == partition}
        self.models = {
            name: Model(name, terms, self._commit, stored[name], now)
            for name in sorted((configured | stored.keys()) - {EVERY_MODEL})
        }

    def apply(self, messages: Iterable[Message]) -> Applied:
        reached: set[str] = set()
        rejections = []
        for message in messages:
            offset = self.ledger.position if message.offset is None else message.offset
            for index, error in self._apply_message(message, reached):
                where = (self.partition, offset, index)
                rejections.append(reject(message.events[index], error, where, message.received_at))
            self.ledger.position = offset + 1
            self._clock = max(self._clock, message.received_at)
        self._commit.outputs += map(Encoded.of, rejections)
        return Applied(reached, rejections, self.ledger.position)

    def expire_suppressions(self) -> None:
        """By the events' own time: a mark must outlast a retry that is still in the backlog."""
        for model in self.models.values():
            model.suppressions.expire(self._clock)

    def draft(self, model: Model, now: float) -> Draft:
        retired = model.learner is None
        return model.releases.begin(len(model.dataset), self.ledger.position, now, retired)

    def take_commit(self) -> Commit:
        """All that is staged, with the ledgers that describe it."""
        ledgers: dict[bytes, msgspec.Struct] = {journal_key(SHARD): self.ledger}
        for name, model in self.models.items():
            ledgers[journal_key(LEDGER, name)] = model.releases.ledger
        for key, ledger in ledgers.items():
            if (data := msgspec.json.encode(ledger)) != self._committed.get(key):
                self._commit.entries[key] = self._committed[key] = data
        return self._commit.take()

    def _apply_message(self, message: Message, reached: set[str]) -> list[tuple[int, BadEvent]]:
        """Returns what was wrong, by each event's place."""
        if len(message.events) > MAX_MESSAGE_EVENTS:
            reason = f"the message holds over {MAX_MESSAGE_EVENTS:,} events, and none was applied"
            return [(0, BadEvent("too_large", reason))]
        strays: dict[int, list[bytes]] = defaultdict(list)
        errors = []
        for index, data in enumerate(message.events):
            try:
                self._route(data, message, strays, reached)
            except BadEvent as error:
                errors.append((index, error.with_traceback(None)))
        for partition, events in strays.items():
            self._commit.forwards += (
                Forward(partition, message.received_at, m) for m in pack(events)
            )
        return errors

    def _route(
        self, data: bytes, message: Message, strays: dict[int, list[bytes]], reached: set[str]
    ) -> None:
        event, at = decode_event(data), message.received_at
        if event.model is None:
            assert isinstance(event, Forget)
            self._forget_everywhere(event, message, strays, reached)
            return
        model = self.models.get(event.model)
        if model is None:
            strays[self._home_of(event.model, isinstance(event, Add) and event.readmit)].append(
                data
            )
            return
        reached.add(model.name)
        match event:
            case Add() if message.no_room:
                raise BadEvent("no_room", message.no_room)
            case Add():
                model.add(event, at, self._forgotten)
            case Delete(id=None, target=str(target)):
                model.delete(event, bytes.fromhex(target), at)
            case Delete(id=str(id) | int(id)):
                model.delete(event, self.terms.keyring.hash_id(id), at)
            case Forget():
                model.forget(event, self._subject_of(event), at)
            case Publish(unless_private=True) if model.config.privacy:
                raise BadEvent(
                    "private_model", "no release was made: this model waits for `publish`"
                )
            case Publish():
                model.releases.ask()
            case Drop():
                model.drop(event, at)

    def _home_of(self, model: str, readmits: bool) -> int:
        """The partition of a model that is not here."""
        home = self.terms.partition_of(model) if NAME.fullmatch(model) else self.partition
        if home == self.partition:
            raise BadEvent("unknown_model", "field 'model' names no model in the config")
        if readmits:
            raise BadEvent(
                "wrong_partition",
                "an add with 'readmit' must arrive on its model's partition: key it by the model's "
                "name and use the murmur2 partitioner (librdkafka: partitioner=murmur2_random)",
            )
        return home

    def _forget_everywhere(
        self, event: Forget, message: Message, strays: dict[int, list[bytes]], reached: set[str]
    ) -> None:
        subject = self._subject_of(event)
        request = new_request() if event.request is None else event.request
        event = Forget(target=subject.hex(), request=request, nonce=event.nonce)
        if not message.forwarded:
            for partition in set(range(self.terms.partitions)) - {self.partition}:
                strays[partition].append(msgspec.json.encode(event))
        self._forgotten.mark_subject(subject)
        for model in self.models.values():
            if model.learner or model.dataset:
                model.forget(event, subject, message.received_at, tuple(self.terms.config.models))
                reached.add(model.name)

    def _subject_of(self, event: Forget) -> bytes:
        if event.subject is None:
            return bytes.fromhex(event.target or "")
        return self.terms.keyring.hash_subject(event.subject)


def _open_ledger(terms: Terms, data: bytes | None) -> ShardLedger:
    fingerprint = terms.keyring.fingerprint
    if data is None:
        return ShardLedger(JOURNAL_FORMAT, fingerprint, terms.partitions, position=0)
    if (found := msgspec.json.decode(data)["format"]) > JOURNAL_FORMAT:
        raise StorageError(f"the journal has format {found}, newer than ours; upgrade unlearnd")
    ledger = msgspec.json.decode(data, type=ShardLedger)
    if ledger.fingerprint != fingerprint:
        raise StorageError(
            "the journal was written under another hash key; give --secrets the file that this "
            "deployment was started with"
        )
    if ledger.partitions != terms.partitions:
        raise StorageError(
            f"the journal was written with {ledger.partitions} partitions, and models cannot "
            f"move to {terms.partitions}; partitions are fixed once the topics exist"
        )
    return ledger
