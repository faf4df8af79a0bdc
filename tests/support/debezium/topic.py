"""A feed's topic that a test writes itself, and what a deployment has made of it."""

import asyncio
import json
import uuid

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic, RecordsToDelete

from support.debezium.messages import encode
from support.processes import eventually
from support.topics import read_topic
from unlearnd.schemas.journal import RECORD, split_key


class FeedTopic:
    def __init__(self, broker):
        self.name = f"shop{uuid.uuid4().hex[:8]}.public.customers"
        self._servers = {"bootstrap_servers": broker.address}

    def create(self, partitions=1, settings=None):
        topic = NewTopic(self.name, partitions, 1, topic_configs=settings)
        self._administer("create_topics", [topic])
        return self

    def delete(self):
        self._administer("delete_topics", [self.name])

    def ids(self):
        """The ids that the first partition has any message for."""

        async def read():
            tp, keys = TopicPartition(self.name, 0), set()
            async with AIOKafkaConsumer(**self._servers, auto_offset_reset="earliest") as consumer:
                consumer.assign([tp])
                end = (await consumer.end_offsets([tp]))[tp]
                while await consumer.position(tp) < end:
                    records = (await consumer.getmany(timeout_ms=50)).get(tp, ())
                    keys |= {json.loads(record.key)["id"] for record in records}
            return keys

        return asyncio.run(read())

    def grow(self, partitions):
        self._administer("create_partitions", {self.name: NewPartitions(partitions)})

    def expire(self, before):
        self._administer("delete_records", {TopicPartition(self.name, 0): RecordsToDelete(before)})

    def send(self, *messages, partition=0, abort=False):
        async def send():
            async with AIOKafkaProducer(**self._servers, transactional_id=self.name) as producer:
                while partition not in await producer.partitions_for(self.name):
                    await producer.client.force_metadata_update()
                await producer.begin_transaction()
                sent = [
                    await producer.send(self.name, encode(value), encode(key), partition)
                    for key, value in messages
                ]
                await asyncio.gather(*sent)
                await (producer.abort_transaction() if abort else producer.commit_transaction())

        asyncio.run(send())

    def append(self, *messages):
        """With no transaction, whose marker would leave a hole in the offsets."""

        async def append():
            async with AIOKafkaProducer(**self._servers) as producer:
                for key, value in messages:
                    await producer.send_and_wait(self.name, encode(value), encode(key), 0)

        asyncio.run(append())

    def _administer(self, method, argument):
        async def call():
            admin = AIOKafkaAdminClient(**self._servers)
            await admin.start()
            try:
                await getattr(admin, method)(argument)
            finally:
                await admin.close()

        asyncio.run(call())


def stored(deployment, model):
    """The values of a model's records in the journal, by the keyed hash of their ids."""
    entries = {record.key: record.value for record in read_topic(deployment, "journal")}
    found = ((*split_key(key), value) for key, value in entries.items() if value)
    return {id: json.loads(v)[1] for kind, name, id, v in found if (kind, name) == (RECORD, model)}


def await_ids(deployment, model, ids):
    """Wait until the model holds just these records, and give their values by id."""
    hashes = {deployment.keyring.hash_id(id): id for id in ids}

    def settled():
        records = stored(deployment, model)
        return records.keys() == hashes.keys() and [records]

    [records] = eventually(settled, timeout=120, interval=0.2)
    return {hashes[id]: values for id, values in records.items()}


def outputs(deployment, role, model):
    found = (json.loads(record.value) for record in read_topic(deployment, role))
    return [output for output in found if output["model"] == model and output["type"] != "erased"]
