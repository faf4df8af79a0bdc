"""SQL in, receipts out: real PostgreSQL, the real Debezium connector, and the real broker."""

import json
import uuid

from support.debezium.connect import FLATTENED, WITHOUT_SCHEMAS, kafka_connect
from support.debezium.postgres import postgres
from support.debezium.topic import await_ids, outputs
from support.processes import eventually

TABLE = """
CREATE TABLE orders (
    id numeric(10) PRIMARY KEY, customer int NOT NULL, price numeric(10, 2) NOT NULL,
    rate numeric, placed date, paid timestamp, size char(4), details jsonb, returned bool NOT NULL
);
INSERT INTO orders
SELECT n, 100 + n, 39, 0.188, '2024-01-31', '2024-01-31 10:00:00.5', 'm', '{}', n % 2 = 0
FROM generate_series(1, 4) n;
"""
SNAPSHOT = {
    "price": 39,
    "rate": 0.188,
    "placed": "2024-01-31T00:00:00",
    "paid": "2024-01-31T10:00:00.500000",
    "size": "M",
    "details": "{}",
    "returned": False,
}
INSERT = "INSERT INTO orders (id, customer, price, returned) VALUES"
CHANGES = f"""
UPDATE orders SET details = (SELECT jsonb_agg(md5(n::text)) FROM generate_series(1, 500) n)
WHERE id = 1;
UPDATE orders SET price = -0.5 WHERE id = 1;
UPDATE orders SET id = 20 WHERE id = 2;
DELETE FROM orders WHERE id = 3;
{INSERT} (5, 105, 1, true);
"""
MODEL = """
[models.{name}]
loss = "logistic"
label = {{ column = "returned", classes = [false, true] }}
id = "id"
subject = "customer"
l2 = 0.01
publish_every = "0s"
[models.{name}.features]
price = {{ range = [0, 100] }}
rate = {{ range = [0, 1] }}
placed = {{ dates = ["2020-01-01", "2030-01-01"] }}
paid = {{ dates = ["2020-01-01", "2030-01-01"] }}
size = {{ categories = ["S", "M"] }}
details = {{ text = 16 }}
[models.{name}.source]
topic = "{connector}.public.orders"
"""
HINTS = 'decimals = { id = 0, price = 2 }\ntimes = { placed = "days", paid = "us" }\n'


def test_a_sql_delete_ends_in_a_receipt(deploy, broker, tmp_path):
    typed, bare, flat = (f"shop{uuid.uuid4().hex[:8]}" for _ in range(3))
    truncates = {"skipped.operations": "none"}
    connectors = {
        typed: truncates | {"topic.creation.default.partitions": "3"},
        bare: truncates | WITHOUT_SCHEMAS,
        flat: FLATTENED,
    }
    models = {"typed": typed, "twin": typed, "bare": bare, "flat": flat}
    sections = [
        MODEL.format(name=name, connector=connector) + (HINTS if connector == bare else "")
        for name, connector in models.items()
    ]
    deployment = deploy("".join(sections), broker)
    worker = deployment.start(wait=False)

    def receipts(model, count):
        eventually(lambda: len(outputs(deployment, "receipts", model)) >= count)
        return outputs(deployment, "receipts", model)

    with postgres() as database:
        database.sql(TABLE)
        with kafka_connect(tmp_path, broker, database, connectors):
            worker.await_ready()
            for model in models:
                assert await_ids(deployment, model, [1, 2, 3, 4])[1] == SNAPSHOT

            database.sql(CHANGES)
            details = database.sql("SELECT details FROM orders WHERE id = 1")
            for model in models:
                eventually(lambda m=model: await_ids(deployment, m, [1, 20, 4, 5])[1]["price"] < 0)
                record = await_ids(deployment, model, [1, 20, 4, 5])[1]
                assert record == SNAPSHOT | {"price": -0.5, "details": details}
                found = receipts(model, 2)
                assert sorted((r["target"], r["removed"]) for r in found) == sorted(
                    (deployment.keyring.hash_id(id).hex(), 1) for id in (2, 3)
                )
                for receipt in found:
                    deployment.keyring.public_keys.verify(json.dumps(receipt).encode())

            with worker.client() as client:
                assert len(client.receipts(id=3)) == len(models)
                assert [receipt.removed for receipt in client.forget(104)] == [1] * len(models)

            database.sql(f"TRUNCATE orders; {INSERT} (6, 106, 1, true)")
            for model in ("typed", "twin", "bare"):
                await_ids(deployment, model, [6])
            await_ids(deployment, "flat", [1, 20, 5, 6])  # flattening hides a truncation

    assert not [r for model in models for r in outputs(deployment, "rejected", model)]
