"""The service with no broker: one shard holds every model, HTTP feeds it, SQLite keeps it."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from pathlib import Path

import filelock

from unlearnd.engine.shard import Message, Shard
from unlearnd.engine.terms import Terms
from unlearnd.schemas.config import Config
from unlearnd.schemas.errors import ConfigError, StorageError
from unlearnd.schemas.signing import Keyring
from unlearnd.schemas.status import Ack
from unlearnd.schemas.times import stamp
from unlearnd.streams.app import Agents
from unlearnd.workers.database import Database
from unlearnd.workers.secrets_file import create_secrets, read_secrets
from unlearnd.workers.service import Service
from unlearnd.workers.sqlite_journal import SqliteJournal


@asynccontextmanager
async def embedded_service(
    config: Config, data: Path, secrets: Path | None = None
) -> AsyncIterator[Service]:
    for name, model in config.models.items():
        if model.source:
            raise ConfigError(f"models.{name}: source is a Kafka topic, so serve with --kafka")
    async with AsyncExitStack() as stack:
        stack.enter_context(_occupy(data))
        journal_file = data / "journal.sqlite"
        if secrets is None:
            secrets = data / "secrets.json"
            if not secrets.exists() and not journal_file.exists():
                create_secrets(secrets)
        terms = Terms(config, Keyring(read_secrets(secrets)))
        journal = SqliteJournal(stack.enter_context(closing(Database(journal_file))))
        shard = await asyncio.to_thread(Shard, terms, await journal.restore(), time.time())
        agents = await stack.enter_async_context(Agents(config.kafka.prefix))
        host = await stack.enter_async_context(agents.host(shard, journal))

        async def accept(events: Sequence[bytes]) -> Ack:
            now = time.time()
            applied = await agents.submit(host, [Message(events, now)])
            return Ack(
                events=len(events),
                received_at=stamp(now),
                positions=dict.fromkeys(applied.models, applied.position),
                rejected=applied.rejections,
            )

        yield Service(
            mode="embedded",
            terms=terms,
            agents=agents,
            catalog=journal.catalog,
            accept=accept,
            run=host.until_failure,
        )


@contextmanager
def _occupy(data: Path) -> Iterator[None]:
    lock = filelock.FileLock(data / "lock", blocking=False)
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise StorageError(
            f"another unlearnd is using {data}; stop it, or give this one its own --data"
        ) from None
    except OSError as error:
        raise StorageError(f"cannot use {data} for data: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
