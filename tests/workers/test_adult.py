"""The main job, on real data: load Adult, delete 5,000 rows, and check all that comes out."""

import asyncio
import json

import aiohttp
import msgspec
import numpy as np
import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from sklearn.linear_model import LogisticRegression

from support import adult
from support.service import serving_here
from unlearnd.client import Model
from unlearnd.learning.encoding.encoder import Encoder
from unlearnd.schemas.outputs import decode_output, release_hash

DELETIONS = 5000
L2 = 1e-4


async def through_kafka(deployment, events):
    """A plain producer and a plain consumer, with none of our client."""
    servers, prefix = deployment.broker.address, deployment.prefix
    async with AIOKafkaProducer(bootstrap_servers=servers, acks="all", linger_ms=5) as producer:
        sent = [
            await producer.send(f"{prefix}.events", json.dumps(event).encode(), key=b"income")
            for event in events
        ]
        await asyncio.gather(*sent)
    consumer = AIOKafkaConsumer(
        f"{prefix}.models",
        f"{prefix}.receipts",
        bootstrap_servers=servers,
        isolation_level="read_committed",
        auto_offset_reset="earliest",
    )
    releases, receipts = {}, []
    async with consumer:
        async for message in consumer:
            output = json.loads(message.value)
            if output["type"] == "release":
                releases[output["version"]] = message.value
            elif output["type"] == "receipt":
                receipts.append(message.value)
            if len(receipts) == DELETIONS and json.loads(receipts[-1])["version"] in releases:
                break
    return releases, receipts


async def through_http(http, events):
    for start in range(0, len(events), 2000):
        async with http.post("/v1/events", json=events[start : start + 2000]) as response:
            assert (await response.json())["rejected"] == []
    receipts = []
    while len(receipts) < DELETIONS:
        await asyncio.sleep(0.2)
        async with http.post("/v1/receipts/search", json={}) as response:
            receipts = msgspec.json.decode(await response.read(), type=list[msgspec.Raw])
    async with http.get("/v1/models/income") as response:
        release = await response.read()
    return {json.loads(release)["version"]: release}, list(map(bytes, receipts))


async def gauge(http, name):
    async with http.get("/metrics") as response:
        lines = (await response.text()).splitlines()
    return next((float(line.split()[-1]) for line in lines if line.startswith(name)), None)


def objective(theta, X, y):
    return np.logaddexp(0, -(2 * y - 1) * (X @ theta)).mean() + L2 / 2 * theta @ theta


async def test_adult_rows_are_unlearned(deploy, either_broker):
    rows, test_rows = adult.records(), adult.records("test")
    assert len(rows) == 32_561
    gone = np.random.default_rng(0).choice(len(rows), DELETIONS, replace=False).tolist()
    events = [{"op": "add", "model": "income", "id": i, "record": r} for i, r in enumerate(rows)]
    events += [{"op": "delete", "model": "income", "id": i, "request": f"t-{i}"} for i in gone]
    deployment = deploy(adult.section(), either_broker)

    async with serving_here(deployment) as (service, url), aiohttp.ClientSession(url) as http:
        if either_broker:
            releases, receipts = await through_kafka(deployment, events)
        else:
            releases, receipts = await through_http(http, events)
        release = decode_output(releases[max(releases)])

        encoder = Encoder(release.features, release.label)
        X, y = encoder.stack([encoder.encode(row) for row in np.delete(rows, gone)])
        oracle = LogisticRegression(
            C=1 / (L2 * len(y)), fit_intercept=False, solver="newton-cholesky", tol=1e-12
        )
        optimum = oracle.fit(X, y).coef_[0]
        model = service.agents.models["income"].model.learner.model
        assert np.linalg.norm(model.secret() - optimum) <= model.method.tolerance
        assert model.method.tolerance == pytest.approx(0.999 * 0.1 / 3.730631635)

        error = objective(np.array(release.coefficients), X, y) - objective(optimum, X, y)
        async with asyncio.timeout(90):
            while await gauge(http, "unlearnd_steady_state_error") != pytest.approx(error, 1e-3):
                await asyncio.sleep(0.2)
        deletions = 'unlearnd_update_seconds_%s{model="income",op="delete"}'
        assert await gauge(http, deletions % "count") == DELETIONS
        assert await gauge(http, deletions % "sum") > 0

    assert release.records == len(rows) - DELETIONS
    predictions = Model(release).predict(test_rows)
    assert np.mean(predictions == [row["income"] for row in test_rows]) >= 0.84

    for data in receipts:
        deployment.keyring.public_keys.verify(data)
    decoded = list(map(decode_output, receipts))
    assert {r.request for r in decoded} == {f"t-{i}" for i in gone}
    assert sorted(r.sequence for r in decoded) == list(range(1, DELETIONS + 1))
    assert all(r.removed == 1 for r in decoded)
    seen = [r for r in decoded if r.version in releases]
    assert seen
    assert all(r.release_hash == release_hash(releases[r.version]) for r in seen)
