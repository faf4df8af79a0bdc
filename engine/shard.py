"""The models of one partition: routes each event, and gathers their changes into commits."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import msgspec

from unlearnd.engine.journal import Commit, Encoded, Route
from unlearnd.engine.keys import Hashed
from unlearnd.engine.lookahead import Decoded, look_ahead
from unlearnd.engine.message import Message
from unlearnd.engine.model import Model
from unlearnd.engine.opening import by_model, check_case, open_header, reading_entries, settle_case
from unlearnd.engine.outbox import Outbox
from unlearnd.engine.plain import PlainReader, has_a_short_way
from unlearnd.engine.plain_events import Deletes, PlainAdds, Taken
from unlearnd.engine.records import Incoming
from unlearnd.engine.routing import Router, open_router
from unlearnd.engine.settings import ServiceSettings
from unlearnd.engine.suppressions import Suppressions
from unlearnd.engine.sync import Syncs
from unlearnd.schemas.events import (
    MAX_MESSAGE_EVENTS,
    Add,
    BadEvent,
    Delete,
    Drop,
    Event,
    Forget,
    Holds,
    Publish,
    Reply,
    Sync,
    SyncRow,
    reject,
    reply,
    unknown_model,
)
from unlearnd.schemas.journal import (
    DEFINITION,
    EVERY_MODEL,
    LAYOUT,
    LEDGER,
    MARK,
    RECORD,
    SHARD,
    journal_key,
    split_key,
)
from unlearnd.schemas.outputs import Lookup, Rejection
from unlearnd.schemas.parts import MODEL_OR_PART, whole

_MOST_STAGED_DOCUMENTS = 20_000  # bounds a commit. One batch of events may take it past this.


class Applied(NamedTuple):
    models: set[str]  # those that the events reached
    rejections: list[Rejection]  # and replies, which travel as rejections
    position: int


class Shard:
    """Built from a journal's entries. Whatever changes is staged, until `take_commit`."""

    def __init__(
        self,
        settings: ServiceSettings,
        entries: Mapping[bytes, bytes],
        now: float,
        partition: int = 0,
        erase_leftovers: bool = True,
    ) -> None:
        self.settings = settings
        self.partition = partition
        self._received_at: float | None = None  # the latest message's, capped by `Now.trusted`
        self._commit = Commit()
        self._committed: dict[bytes, bytes] = {}  # the header and the ledgers, as last staged
        with reading_entries():
            self.header = open_header(settings, entries.get(journal_key(SHARD)))
            stored = by_model(entries)
            check_case(self.header, settings.config.ignore_case, entries)
            self._forgotten = Suppressions(EVERY_MODEL, self._commit, stored[EVERY_MODEL][MARK])
            names = {name for name in settings.config.models if settings.home_of(name) == partition}
            names |= {name for name, kinds in stored.items() if kinds[LAYOUT]}
            everywhere = stored[EVERY_MODEL][MARK]
            routers = (
                open_router(n, settings, self._commit, stored[n], everywhere) for n in sorted(names)
            )
            self._routers = {router.model: router for router in routers if router}
            names = {name for name in settings.sections if settings.home_of(name) == partition}
            names |= {name for name, kinds in stored.items() if kinds[DEFINITION] or kinds[RECORD]}
            upgraded = self.header.upgraded
            self.models = {
                name: Model(
                    name, settings, self._commit, stored[name], now, erase_leftovers, upgraded
                )
                for name in sorted(names)
            }
        self._plain_readers = {
            name: PlainReader(model, model.learner, settings)
            for name, model in self.models.items()
            if model.learner and has_a_short_way(model.config) and not upgraded
        }
        self.decoders = {name: reader.decoder for name, reader in self._plain_readers.items()}
        self.syncs = Syncs(self._forgotten)
        self._outbox = Outbox(settings)
        if self.header.expired_to is None:  # an older journal: use its oldest mark's time
            ends = [model.suppressions.first_end for model in self.models.values()]
            if (first := min(ends, default=math.inf)) < math.inf:
                self.header.expired_to = min(first - settings.suppress_for, now)

    def apply(self, messages: Sequence[Message], now: float) -> Applied:
        """`now` is by a clock that cannot jump ahead. No suppression ends before it says so."""
        reached: set[str] = set()
        rejections = []
        offsets = self._advance(messages, now)
        take_plain = partial(self._take_plain, reached)
        # The short way neither routes nor refuses.
        eligible = [not (m.route or m.no_room) and self._is_own(m) for m in messages]
        general = look_ahead(messages, eligible, self._plain_readers, self._holder_of, take_plain)

        def origin(event: tuple[int, int, Decoded]) -> tuple[int, int]:
            """Its message's number, and how far its offset is past that message's."""
            number, index, _ = event
            return number, index if messages[number].one_each else 0

        for (number, first), events in groupby(general, origin):
            message, offset = messages[number], offsets[number] + first
            partition = self.partition if message.partition is None else message.partition
            for _, index, decoded in events:
                data, where = message.events[index], (partition, offset, index - first)
                for outcome in self._apply_event(decoded, data, message, reached, now):
                    if isinstance(outcome, BadEvent):
                        rejections.append(reject(data, outcome, where, message.received_at))
                    else:
                        rejections.append(reply(data, outcome, where, message.received_at))
            if self._outbox.strays or self._outbox.routed:
                self._commit.forwards += self._outbox.take(message.received_at, offset)
        self._commit.outputs += map(Encoded.of, rejections)
        return Applied(set(map(whole, reached)), rejections, self.header.position)

    def answer(self, question: Holds, model: Model) -> Reply:
        dataset = model.dataset
        if not question.subjects:
            return dataset.held(question.targets)
        subjects = [Hashed.from_hex(s[0] if s else "", s[1:]) for s in question.subjects]
        marks = self._forgotten, model.suppressions
        return Lookup(
            records=[len(dataset.ids_of(subject)) for subject in subjects],
            suppressed=[any(m.blocks_subject(subject) for m in marks) for subject in subjects],
            total=len(dataset),
            unattributed=dataset.unattributed,
            as_typed=dataset.as_typed,
        )

    def position(self, partition: int) -> int | None:
        """The next input offset, or None if the topic gained the partition and it is unread."""
        own = partition == self.partition
        return self.header.position if own else self.header.added.get(partition)

    def position_of(self, name: str) -> int:
        """The model has seen its events before this offset, of the partition that they go to."""
        if name == (model := whole(name)) or model in self._routers:
            return self.header.position
        return self.models[name].ledger.entry.routed_to

    def seek(self, partition: int | None, offset: int) -> None:
        if partition is None or partition == self.partition:
            self.header.position = offset
        else:
            self.header.added[partition] = offset

    def expire_suppressions(self, elapsed: float) -> None:
        """By the events' own time: a mark must outlast a retry that is still in the backlog.

        That time may be wrong, and a mark that is dropped is gone for good. So expiry follows it
        at no more than twice the pace of real time, of which `elapsed` seconds have passed.
        """
        if self._received_at is None or (reached := self.header.expired_to) is None:
            return
        horizon = min(self._received_at, reached + 2 * elapsed)
        self.header.expired_to = max(reached, horizon)
        for model in self.models.values():
            model.suppressions.expire(horizon)

    def deleted_among(self, keys: Iterable[bytes]) -> set[bytes]:
        """Those of some journal keys that name a record which we do not hold."""
        records = ((key, *split_key(key)) for key in keys if key.startswith(RECORD))
        return {
            key
            for key, _, name, id in records
            if name not in self.models or id not in self.models[name].dataset
        }

    def delete_again(self, keys: Iterable[bytes]) -> None:
        self._commit.entries |= dict.fromkeys(self.deleted_among(keys))

    @property
    def overloaded(self) -> bool:
        """Whether further events must wait for the next commit to be taken."""
        return self._commit.documents > _MOST_STAGED_DOCUMENTS

    def take_commit(self) -> Commit:
        """All that is staged, with the header and the ledgers that describe it."""
        written = (key for key, value in self._commit.entries.items() if value)
        settle_case(self.header, self.settings.config.ignore_case, written)
        summaries = {journal_key(SHARD): msgspec.json.encode(self.header)}
        for name, model in self.models.items():
            entry = model.ledger.encode(len(model.dataset), model.dataset.digest, model.leftovers)
            summaries[journal_key(LEDGER, name)] = entry
        for key, data in summaries.items():
            if data != self._committed.get(key):
                self._commit.entries[key] = self._committed[key] = data
        return self._commit.take()

    def _advance(self, messages: Sequence[Message], now: float) -> list[int]:
        """Move past the messages. Returns their offsets."""
        offsets = []
        for message in messages:
            offset = self.header.position if message.offset is None else message.offset
            self.seek(message.partition, offset + (len(message.events) if message.one_each else 1))
            offsets.append(offset)
        if messages:
            self._received_at = min(messages[-1].received_at, now)
            if self.header.expired_to is None:
                self.header.expired_to = min(messages[0].received_at, now)
        return offsets

    def _apply_event(
        self, decoded: Decoded, data: bytes, message: Message, reached: set[str], now: float
    ) -> list[BadEvent | Reply]:
        """Returns what was wrong, or the replies that were asked for."""
        if message.oversized:
            reason = f"the message holds over {MAX_MESSAGE_EVENTS:,} events, and none was applied"
            return [BadEvent("too_large", reason)]
        event, incoming = decoded
        if isinstance(event, BadEvent):
            return [event]
        outcomes: list[BadEvent | Reply] = []
        try:
            for model in self._route(event, data, message):
                reached.add(model.name)
                if incoming:
                    answer = self._take(incoming, model, message, now)
                else:
                    answer = self._deliver(event, model, message.received_at)
                if answer is not None:
                    outcomes.append(answer)
        except BadEvent as error:
            outcomes.append(error.bare())
        return outcomes

    def _take_plain(self, reached: set[str], plain: Taken) -> Sequence[int]:
        """Returns the places of the events that it leaves to the general way."""
        reached.add(plain.model)
        model = self.models[plain.model]
        if isinstance(plain, Deletes):
            end = self._suppression_end
            model.delete((event, Hashed(id), at, end(at)) for event, id, at in plain.each)
            return ()
        if isinstance(plain, PlainAdds):
            return model.add_if_new(plain, self._forgotten)
        return () if self.syncs.count_if_unchanged(plain, model) else plain.places

    def _is_own(self, message: Message) -> bool:
        return message.partition in (None, self.partition)

    def _holder_of(self, event: Add | SyncRow, route: Route | None) -> Model | None:
        """The model here that `_route` will choose, if it chooses any."""
        if route:
            return self.models.get(route.part)
        router = self._routers.get(whole(event.model)) if self._routers else None
        return self.models.get(router.part_with(event.id) if router else event.model)

    def _route(self, event: Event, data: bytes, message: Message) -> list[Model]:
        """The models here that the event is for. For any others it goes in the outbox."""
        if not self._is_own(message):
            self._pass_on(event, data, message)
        elif message.route:
            return [self._part_on(message.route)]
        elif event.model is None:
            assert isinstance(event, Forget)
            return self._forget_everywhere(event, message)
        elif router := self._routers.get(name := whole(event.model)):
            return list(self._to_parts(router, event, data))
        elif name == event.model and name in self.models:
            return [self.models[name]]
        else:
            readmits = isinstance(event, Add) and event.readmit
            self._outbox.strays[self._home_of(event.model, readmits)].append(data)
        return []

    def _to_parts(self, router: Router, event: Event, data: bytes) -> Iterator[Model]:
        parts = router.parts_for(event)
        if len(parts) > 1 and event.request is None:  # all their receipts are for one request
            event.request = self.settings.new_request()
            data = msgspec.json.encode(event)
        first = self.models[router.parts[0]].ledger
        adds = isinstance(event, Add) or (isinstance(event, Sync) and event.step == "begin")
        if adds and not first.entry.version:
            first.note_change()  # a reader learns of the other parts from the first
        for part in parts:
            if part in self.models:
                yield self.models[part]
            else:
                self._outbox.routed[part, len(router.parts)].append(data)

    def _part_on(self, route: Route) -> Model:
        model = self.models.get(route.part)
        if model is None or model.config.parts != route.parts:
            reason = "the worker that holds its part has another config; send it again"
            raise BadEvent("unknown_model", f"field 'model': {reason}")
        model.ledger.note_routed(route.position)
        return model

    def _take(self, incoming: Incoming, model: Model, message: Message, now: float) -> Reply | None:
        event, at = incoming.event, message.received_at
        if message.no_room:
            raise BadEvent("no_room", message.no_room)
        if not isinstance(event, Add):
            self.syncs.take_row(event.run, incoming, model, min(at, now), self._suppression_end(at))
        elif (readmitted := model.add(event, incoming, at, now, self._forgotten)) and event.reply:
            return {readmitted.hex(): 1}
        return None

    def _deliver(self, event: Event, model: Model, at: float) -> Reply | None:
        match event:
            case Delete():
                model.delete([(event, self._id_of(event), at, self._suppression_end(at))])
            case Forget(model=None) if not model.hears_every_forget:
                pass
            case Forget():
                models = None if event.model else self.settings.every_model
                model.forget(event, self._subject_of(event), at, self._suppression_end(at), models)
            case Publish(unless_private=True) if model.config.privacy:
                raise BadEvent(
                    "private_model", "no release was made: this model waits for `publish`"
                )
            case Publish():
                model.ledger.ask()
            case Drop():
                model.drop(event, at)
                self.syncs.interrupt(model)
            case Sync():
                return self.syncs.step(event, model, at, self._suppression_end(at))
            case Holds():
                return self.answer(event, model)
            case _:
                raise AssertionError("a record reached a model that had not read it")
        return None

    def _pass_on(self, event: Event, data: bytes, message: Message) -> None:
        """Forward an event from a partition that the topic gained later to its model's partition.

        That holds even if the model is here, so that it stays behind the events queued there.
        """
        if event.model is None:
            assert isinstance(event, Forget)
            if not message.fanned_out:
                named = msgspec.json.encode(self._for_forwarding(event))
                for partition in range(self.settings.partitions):
                    self._outbox.strays[partition].append(named)
            return
        home = self._partition_for(event.model, if_invalid=0)
        if isinstance(event, Add) and event.readmit:
            raise BadEvent(
                "wrong_partition",
                "the topic has gained partitions, and an add with 'readmit' must arrive on its "
                f"model's own: send it to partition {home}",
            )
        self._outbox.strays[home].append(data)

    def _partition_for(self, model: str, if_invalid: int) -> int:
        valid = MODEL_OR_PART.fullmatch(model)
        return self.settings.partition_of(whole(model)) if valid else if_invalid

    def _home_of(self, model: str, readmits: bool) -> int:
        """The partition of a model that is not here."""
        home = self._partition_for(model, if_invalid=self.partition)
        if home == self.partition:
            raise unknown_model()
        if readmits:
            raise BadEvent(
                "wrong_partition",
                "an add with 'readmit' must arrive on its model's partition: key it by the model's "
                "name and use the murmur2 partitioner (librdkafka: partitioner=murmur2_random)",
            )
        return home

    def _forget_everywhere(self, event: Forget, message: Message) -> list[Model]:
        """A part hears of it from its router, behind the adds that the router passed on before."""
        named = self._for_forwarding(event)
        event.request, data = named.request, msgspec.json.encode(named)
        if not message.fanned_out:
            for partition in set(range(self.settings.partitions)) - {self.partition}:
                self._outbox.strays[partition].append(data)
        self._forgotten.mark_subject(self._subject_of(event).target)
        models = [model for name, model in self.models.items() if name == whole(name)]
        for router in self._routers.values():
            if router.model not in self.settings.config.models and not router.layout.filled:
                continue  # retired and dropped
            models += self._to_parts(router, event, data)
        return models

    def _for_forwarding(self, event: Forget) -> Forget:
        """As it goes to other shards: under one request name, and without its subject."""
        request = self.settings.new_request() if event.request is None else event.request
        target, *aliases = map(bytes.hex, self._subject_of(event).spellings)
        return Forget(
            target=target,
            aliases=tuple(aliases),
            request=request,
            nonce=event.nonce,
            actor=event.actor,
        )

    def _suppression_end(self, at: float) -> float:
        """Count from the event's time, or from `expired_to` if the clock is now behind that."""
        return max(at, self.header.expired_to or at) + self.settings.suppress_for

    def _id_of(self, event: Delete) -> Hashed:
        if event.id is None:
            return Hashed.from_hex(event.target or "", event.aliases)
        return self.settings.id_hasher.of(event.id, event.former_id, self.header.upgraded)

    def _subject_of(self, event: Forget) -> Hashed:
        """Always with the guesses for format 1, since it may go on to a shard that was upgraded."""
        if event.subject is None:
            return Hashed.from_hex(event.target or "", event.aliases)
        return self.settings.subject_hasher.with_guesses(event.subject)
