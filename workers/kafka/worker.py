"""The service on Kafka. It keeps nothing on its own disk that it could not lose."""

import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing
from functools import partial
from pathlib import Path

from aiokafka.errors import KafkaError

from unlearnd.client.errors import Unreachable
from unlearnd.client.kafka.cluster import Cluster, partition_of
from unlearnd.client.kafka.producer import EventProducer
from unlearnd.engine.model import learner_for
from unlearnd.engine.settings import ServiceSettings
from unlearnd.schemas.config import Config
from unlearnd.schemas.errors import ConfigError
from unlearnd.schemas.events import new_requests
from unlearnd.schemas.signing import Keyring
from unlearnd.streams.app import Agents
from unlearnd.streams.hashers import hash_many
from unlearnd.streams.relay import Relay
from unlearnd.workers.catalog import Catalog
from unlearnd.workers.database import Database
from unlearnd.workers.kafka.admin import prepare_topics
from unlearnd.workers.kafka.feeds import Feeds
from unlearnd.workers.kafka.group import Group
from unlearnd.workers.kafka.holdings import ask_holder
from unlearnd.workers.kafka.outputs import OutputFollower
from unlearnd.workers.kafka.partition import PartitionRunner
from unlearnd.workers.kafka.readback import Readback
from unlearnd.workers.kafka.replicas import Replicas
from unlearnd.workers.kafka.retry import keep_running, task_group
from unlearnd.workers.secrets_file import read_secrets
from unlearnd.workers.service import Service


@asynccontextmanager
async def kafka_service(
    config: Config, secrets: Path | None, skip_lost_events: bool = False
) -> AsyncIterator[Service]:
    if secrets is None:
        raise ConfigError(
            "Kafka workers share one secrets file: make it with `unlearnd secrets new FILE`, "
            "and give it with --secrets"
        )
    config_read_at = time.time()
    keyring = Keyring(read_secrets(secrets))
    cluster, partitions = Cluster(config.kafka), config.kafka.partitions
    try:
        delays = await prepare_topics(cluster, config)
    except (KafkaError, TimeoutError) as error:
        raise Unreachable(f"cannot check the topics ({type(error).__name__}); try again") from None
    home = partial(partition_of, partitions=partitions)
    settings = ServiceSettings(
        config,
        keyring,
        new_requests().__next__,
        partitions=partitions,
        partition_of=home,
        purge_seconds=delays.total,
        config_read_at=config_read_at,
        hash_many=hash_many,
    )
    for name in config.models:  # a bad section should stop us now, not when its model moves here
        learner_for(name, settings)

    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        catalog = Catalog(stack.enter_context(closing(Database(""))))  # SQLite's temporary file
        await catalog.create()
        reader, offsets = await enter(cluster.consumer()), await enter(cluster.consumer())
        outputs = OutputFollower(cluster, reader, offsets, catalog)
        events = await enter(aclosing(EventProducer(cluster, partitions)))
        agents = Agents(config.kafka.prefix)
        feeds = Feeds(cluster, settings, Relay(agents))
        await enter(agents)
        replicas, group = Replicas(cluster, delays), Group(cluster, config)
        true_ends = await enter(cluster.consumer(isolation_level="read_uncommitted"))
        readback = Readback(cluster, delays, replicas, await enter(cluster.admin()), true_ends)
        runner = PartitionRunner(
            cluster, settings, readback, agents, group.agrees, skip_lost_events
        )
        own = partial(feeds.beside, runner.run)

        async def run() -> None:
            async with task_group() as tasks:
                tasks.create_task(keep_running("the consumer group", partial(group.run, own)))
                tasks.create_task(keep_running("the index of outputs", outputs.run))
                tasks.create_task(keep_running("the watch on the replicas", replicas.run))

        yield Service(
            mode="kafka",
            settings=settings,
            agents=agents,
            catalog=catalog,
            accept=events.send,
            ask=partial(ask_holder, events, catalog),
            run=run,
            ready=lambda: group.assigned == agents.shards.keys(),
            settle=outputs.settle,
            obstacles=lambda: replicas.obstacles,
        )
