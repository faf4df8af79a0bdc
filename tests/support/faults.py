"""Mixed events under seeded faults, held against a plain replay."""

import asyncio
import itertools
import json
import random
import signal
import sqlite3
import sys
import threading
import time
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from support import crashing
from support.events import add, delete, forget
from support.processes import eventually
from support.service import Deployment, small_models, small_record
from support.topics import read_topic
from unlearnd.schemas.journal import RECORD, split_key
from unlearnd.schemas.outputs import Receipt, release_hash

MODELS = ("a", "d")  # on different partitions
PATIENCE = 180


def faults_of(kafka):
    points = [f"kill -9 when {point}" for point in (crashing.KAFKA if kafka else crashing.EMBEDDED)]
    return ["kill -9", "stop", *points, *(["freeze", "restart the broker"] if kafka else [])]


class Script:
    """Makes events, and keeps what a plain replay of them would leave."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.records = {model: {} for model in MODELS}
        self.receipts = Counter()
        self._deleted = set()
        self._forgotten = set()
        self._steps = itertools.count()

    def batch(self):
        return [self._event(next(self._steps)) for _ in range(self.random.randint(1, 30))]

    def _event(self, step):
        model, roll = self.random.choice(MODELS), self.random.random()
        records = self.records[model]
        id = step // 10 + self.random.randrange(200)
        # A forget crosses partitions, so only ids with no subject are readmitted.
        subject = f"s{id // 6}" if id % 2 else None
        if roll < 0.75:
            record, readmit = small_record(step), subject is None and roll < 0.3
            if readmit or not ((model, id) in self._deleted or subject in self._forgotten):
                records[id] = record
                self._deleted.discard((model, id))
            return add(id, subject, model, record, readmit=readmit)
        if roll < 0.98 or subject is None:
            records.pop(id, None)
            self._deleted.add((model, id))
            self.receipts[model, f"r{step}"] += 1
            return delete(id, model, request=f"r{step}")
        self._forgotten.add(subject)
        for name, held in self.records.items():
            self.receipts[name, f"r{step}"] += 1
            for other in [other for other in held if other % 2 and other // 6 == id // 6]:
                del held[other]
        return forget(subject, request=f"r{step}")


class FaultRun:
    def __init__(self, home, broker, seed):
        models = small_models(*MODELS).replace('"0s"', '"200ms"')
        top = f'erase_within = "{20 if broker else 2}s"'
        self.deployment = Deployment(home, models, broker, top)
        self.broker = broker
        self.script = Script(seed)
        self.random = random.Random(seed)
        self.versions = defaultdict(list)  # by model, in the order seen
        self.survived = Counter()
        self._sending = True
        self._watching = True
        self._error = None

    def run(self, faults):
        with self.deployment:
            self.workers = [self._start() for _ in range(2 if self.broker else 1)]
            jobs = (self._send_to_kafka, self._watch_kafka) if self.broker else (self._send_http,)
            sender, *watchers = [self._in_background(job) for job in jobs]
            try:
                for fault in faults:
                    time.sleep(self.random.uniform(0.1, 1))
                    self._inflict(fault)
                    self.survived[fault] += 1
                self._sending = False
                sender.join(PATIENCE)
                assert not sender.is_alive()
                assert self._error is None, self._error
                self._check()
            finally:
                self._sending = self._watching = False
            for watcher in watchers:
                watcher.join()
            assert self._error is None, self._error

    def _start(self):
        env = {"CRASH_POINT": str(self._point_file), "PYTHONPATH": str(Path(__file__).parents[1])}
        return self.deployment.start(command=[sys.executable, "-m", "support.crashing"], env=env)

    @property
    def _point_file(self):
        return self.deployment.home / "crash-point"

    def _inflict(self, fault):
        assert all(worker.alive for worker in self.workers), "a worker ended by itself"
        holders = eventually(lambda: [w for w in self.workers if w.held_models()], PATIENCE)
        victim = self.random.choice(holders)
        if fault == "restart the broker":
            self.broker.kill()
            self.broker.start()
            return
        if fault == "freeze":
            victim.process.send_signal(signal.SIGSTOP)
            [other] = [worker for worker in self.workers if worker is not victim]
            eventually(lambda: len(other.held_models()) == len(MODELS), PATIENCE)
            victim.process.send_signal(signal.SIGCONT)
            return
        if fault == "stop":
            assert victim.stop() == 0
        elif fault == "kill -9":
            victim.kill()
        else:
            self._point_file.write_text(fault.removeprefix("kill -9 when "))
            for worker in self.workers:  # the victim's models may move before it gets there
                worker.process.send_signal(signal.SIGUSR1)
            eventually(lambda: not all(worker.alive for worker in self.workers), PATIENCE)
            self._point_file.write_text("")
            for worker in self.workers:
                worker.process.send_signal(signal.SIGUSR1)
                assert worker.process.poll() in (None, -signal.SIGKILL), worker.log.read_text()
            time.sleep(0.2)
        self.workers = [worker if worker.alive else self._start() for worker in self.workers]

    def _in_background(self, job):
        def guarded():
            try:
                asyncio.run(job())
            except Exception as error:
                self._error = error

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    async def _send_to_kafka(self):
        topic = f"{self.deployment.prefix}.events"
        async with AIOKafkaProducer(
            bootstrap_servers=self.broker.address, enable_idempotence=True
        ) as producer:
            while self._sending:
                sent = [
                    await producer.send(
                        topic, json.dumps(event).encode(), key=event.get("model", "any").encode()
                    )
                    for event in self.script.batch()
                ]
                await asyncio.gather(*sent)
                await asyncio.sleep(0.15)

    async def _watch_kafka(self):
        async with AIOKafkaConsumer(
            f"{self.deployment.prefix}.models",
            bootstrap_servers=self.broker.address,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
        ) as consumer:
            while self._watching:
                for records in (await consumer.getmany(timeout_ms=200)).values():
                    for record in records:
                        self.versions[record.key.decode()].append(record.value)

    async def _send_http(self):
        def ask(path, body=None):
            status, answer = self.workers[0].http(path, body)
            return (json.loads(answer),) if status == 200 else None

        for number in itertools.takewhile(lambda _: self._sending, itertools.count()):
            # A batch is atomic, so its rejection tells whether an unanswered one was applied.
            body = json.dumps([*self.script.batch(), {"request": f"batch{number}"}]).encode()
            while not ask("/v1/events", body):
                path = f"/v1/rejections?request=batch{number}"
                if eventually(lambda path=path: ask(path), PATIENCE)[0]:
                    break
            for model in MODELS:
                status, release = self.workers[0].http(f"/v1/models/{model}")
                if status == 200:
                    self.versions[model].append(release)
            await asyncio.sleep(0.05)

    def _journal(self):
        if self.broker:
            return {record.key: record.value for record in read_topic(self.deployment, "journal")}
        with closing(sqlite3.connect(self.deployment.data / "journal.sqlite")) as db:
            return dict(db.execute("SELECT key, value FROM entries"))

    def _check(self):
        keyring, script = self.deployment.keyring, self.script
        with self.workers[0].client(timeout=PATIENCE) as client:

            def all_erased():
                models = client.status().models
                issued = sum(model.receipts for model in models) >= script.receipts.total()
                return issued and all(model.erased_through == model.receipts for model in models)

            eventually(all_erased, PATIENCE, interval=0.5)
            for model in MODELS:
                assert client.publish(model).records == len(script.records[model])
            receipts = [found for found in client.receipts() if isinstance(found, Receipt)]

        stored = defaultdict(dict)
        for key, value in self._journal().items():
            kind, model, id = split_key(key)
            if kind == RECORD and value:
                stored[model][id] = json.loads(value)[1]
        assert Counter((receipt.model, receipt.request) for receipt in receipts) == script.receipts

        for model, records in script.records.items():
            assert stored[model] == {keyring.hash_id(id): record for id, record in records.items()}
            own = sorted((r for r in receipts if r.model == model), key=lambda r: r.sequence)
            assert [receipt.sequence for receipt in own] == list(range(1, len(own) + 1))
            seen = [
                (json.loads(data)["version"], release_hash(data)) for data in self.versions[model]
            ]
            named = [(receipt.version, receipt.release_hash) for receipt in own]
            for history in (seen, named):
                assert history
                assert all(a[0] <= b[0] for a, b in itertools.pairwise(history))
            contents = set(seen + named)
            assert len(contents) == len({version for version, _ in contents})
