"""A family that no source file knows of needs only its entry in the registry."""

import asyncio

from support.lookup import LOOKUP, LookupRelease
from support.registry import registered
from support.service import serving_here
from unlearnd.client import AsyncClient, Row
from unlearnd.schemas.outputs import as_published

MODEL = """
[models.m]
method = "lookup"
by = "x"
step = 50
publish_every = "0s"
label = { column = "y", classes = ["no", "yes"] }
features.x = { range = [0, 100] }
"""
ROWS = [Row(id, {"x": 70, "y": y}) for id, y in enumerate(["no", "no", "yes"])]


async def learn_and_forget(deployment):
    async with serving_here(deployment) as (_, url), AsyncClient(url) as client:
        assert await client.add_many("m", ROWS) == []
        assert (await client.latest("m")).predict([{"x": 99}]).tolist() == ["no"]
        assert (await client.describe("m")).step == 50
        await client.delete("m", 0)

    async with serving_here(deployment) as (_, url), AsyncClient(url) as client:
        receipt = await client.delete("m", 1)
        model = await client.latest("m")
        assert isinstance(model.release, LookupRelease)
        assert (model.release.votes, model.release.guarantee.basis) == ({1: 1}, "counts")
        assert model.predict([{"x": 99}]).tolist() == ["yes"]
        assert b'"basis":"counts"' in as_published(receipt)
        [verdict] = await client.verify([as_published(receipt)])
        assert (verdict.state, verdict.receipt.sequence) == ("unlearned", 2)


def test_it_learns_forgets_restarts_and_predicts_in_the_service(deploy, either_broker):
    with registered(LOOKUP):
        asyncio.run(learn_and_forget(deploy(MODEL, either_broker)))
