"""The service with no broker: one shard holds every model, HTTP feeds it, SQLite keeps it."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path

from unlearnd.engine.message import Message
from unlearnd.engine.settings import ServiceSettings
from unlearnd.engine.shard import Shard
from unlearnd.schemas.config import Config
from unlearnd.schemas.errors import ConfigError
from unlearnd.schemas.events import Holds, Reply, new_requests
from unlearnd.schemas.signing import Keyring
from unlearnd.schemas.status import Ack
from unlearnd.schemas.times import stamp
from unlearnd.streams.app import Agents
from unlearnd.streams.hashers import hash_many
from unlearnd.workers.database import Database
from unlearnd.workers.service import Service
from unlearnd.workers.sqlite_journal import SqliteJournal
from unlearnd.workers.storage.admission import Admission
from unlearnd.workers.storage.directory import (
    JOURNAL,
    naming_the_way_back,
    occupy,
    prepare,
    require_journal,
)


@asynccontextmanager
async def embedded_service(
    config: Config, data: Path, secrets: Path | None = None
) -> AsyncIterator[Service]:
    for name, model in config.models.items():
        if model.source:
            raise ConfigError(f"models.{name}: source is a Kafka topic, so serve with --kafka")
    async with AsyncExitStack() as stack:
        stack.enter_context(occupy(data))
        stack.enter_context(naming_the_way_back())
        keyring = Keyring(prepare(data, secrets))
        settings = ServiceSettings(config, keyring, new_requests().__next__, hash_many=hash_many)
        journal = SqliteJournal(stack.enter_context(closing(Database(data / JOURNAL))))
        admission = Admission(journal.room)
        shard = await asyncio.to_thread(Shard, settings, await journal.restore(), time.time())
        agents = await stack.enter_async_context(Agents(config.kafka.prefix))
        host = await stack.enter_async_context(agents.host(shard, journal))

        async def accept(events: Sequence[bytes]) -> Ack:
            require_journal(data)
            async with admission.of(events) as no_room:
                now = time.time()
                applied = await host.submit([Message(events, now, no_room=no_room)])
            return Ack(
                events=len(events),
                received_at=stamp(now),
                positions=dict.fromkeys(applied.models, applied.position),
                rejected=applied.rejections,
            )

        async def ask(question: Holds) -> Reply:
            model = shard.models.get(question.model)
            return shard.answer(question, model) if model else {}

        yield Service(
            mode="embedded",
            settings=settings,
            agents=agents,
            catalog=journal.catalog,
            accept=accept,
            ask=ask,
            run=host.until_failure,
            decoders=shard.decoders,
            obstacles=journal.obstacles,
        )
