"""However a key went in, each way of asking for it finds it."""

import csv
import json
import random
from decimal import Decimal
from uuid import UUID

import msgspec
import numpy as np
import openpyxl
import pandas as pd
import pytest

from support.commands import lines, unlearnd
from support.events import add, forget
from support.processes import eventually
from support.service import small_models, small_record
from unlearnd.client import frame_rows
from unlearnd.client.config_file import load_model
from unlearnd.schemas.config import Source
from unlearnd.schemas.outputs import Receipt
from unlearnd.streams.debezium import FeedMessage, Translator

MODEL = small_models("m").replace("l2 =", 'id = "id"\nsubject = "who"\nl2 =')
RECORD = small_record(1)


def spellings(chance):
    """Some ways to write one new key: as text, and as the values that stand for it."""
    number, uuid = chance.randrange(10**12), UUID(int=chance.getrandbits(128))
    texts, values = chance.choice(
        [
            ([f"{number}", f"{number}.0", f"{number}.00"], [number, float(number)]),
            ([f"pat{number}@example.org", f"Pat{number}@Example.ORG"], []),
            ([str(uuid), str(uuid).upper()], []),
            ([f"Jos\u00e9 {number}", f"Jose\u0301 {number}"], []),
            ([f"00{number}"], []),
        ]
    )
    padded = [form.format(text) for text in texts for form in ("{}", "{}   ", "\ufeff{}", " {}\r")]
    return padded + values * 4


def python_value(key):
    if isinstance(key, str):
        return UUID(key) if len(key) == 36 and key.count("-") == 4 else key
    return np.int64(key) if isinstance(key, int) else Decimal(f"{key:.2f}")


class Routes:
    def __init__(self, deployment, worker, client, folder):
        self.worker, self.client, self.folder = worker, client, folder
        self.model = load_model(deployment.config, "m")

    def post(self, events):
        status, answer = self.worker.http("/v1/events", json.dumps(events).encode())
        assert (status, json.loads(answer)["rejected"]) == (200, [])

    def command(self, *arguments):
        return unlearnd(arguments[0], "--url", self.worker.url, *arguments[1:])

    def in_events(self, rows):
        self.post([add(row["id"], row["who"]) for row in rows])

    def in_records(self, rows):
        self.post([add(row["id"], record=row) for row in rows])

    def in_client(self, rows):
        keyed = [(python_value(row["id"]), RECORD, python_value(row["who"])) for row in rows]
        assert self.client.add_many("m", keyed) == []

    def in_frame(self, rows):
        assert self.client.add_many("m", frame_rows(pd.DataFrame(rows), "id", "who")) == []

    def in_csv(self, rows):
        with (path := self.folder / "rows.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        self.command("add", "m", path)

    def in_json_lines(self, rows):
        (path := self.folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        self.command("add", "m", path)

    def in_workbook(self, rows):
        workbook = openpyxl.Workbook()
        for cells in [rows[0].keys(), *map(dict.values, rows)]:
            workbook.active.append(list(cells))
        workbook.save(path := self.folder / "rows.xlsx")
        self.command("add", "m", path)

    def in_parquet(self, rows):
        frame = pd.DataFrame(rows).astype({"id": str, "who": str})
        frame.to_parquet(path := self.folder / "rows.parquet")
        self.command("add", "m", path)

    def in_feed(self, rows):
        model = msgspec.structs.replace(self.model, source=Source(topic="table"))
        changes = [({"id": row["id"]}, {"op": "c", "after": row, "source": {}}) for row in rows]
        messages = [FeedMessage(0, 0, *map(msgspec.json.encode, change)) for change in changes]
        translation = Translator("m", model, check=id).translate(messages, 0)
        assert translation.rejections == []
        self.post(list(map(json.loads, translation.events)))

    def out_event(self, id, who):
        self.post([forget(who, request=(request := f"event-{random.getrandbits(64)}"))])
        return eventually(lambda: self.client.receipts(request=request))[0].removed

    def out_client_forget(self, id, who):
        return self.client.forget(python_value(who))[0].removed

    def out_client_delete(self, id, who):
        return self.client.delete("m", python_value(id)).removed

    def out_forget(self, id, who):
        return lines(self.command("forget", who))[0]["removed"]

    def out_delete(self, id, who):
        return lines(self.command("delete", "m", id))[0]["removed"]


@pytest.mark.parametrize("seed", range(2))
def test_all_routes_agree_on_a_key(deploy, tmp_path, seed):
    chance = random.Random(seed)
    deployment = deploy(MODEL)
    worker = deployment.start()
    with worker.client() as client:
        routes = Routes(deployment, worker, client, tmp_path)
        ways_in, ways_out = (
            [getattr(routes, name) for name in dir(routes) if name.startswith(prefix)]
            for prefix in ("in_", "out_")
        )
        people = [(spellings(chance), spellings(chance)) for _ in range(60)]
        for way_in in ways_in:
            way_in([RECORD | {"id": chance.choice(i), "who": chance.choice(w)} for i, w in people])
            assert client.publish("m").records == len(people), way_in
            for way_out in ways_out:
                ids, whos = people.pop()
                assert way_out(chance.choice(ids), chance.choice(whos)) == 1, (way_in, way_out)
                found = client.receipts(id=python_value(chance.choice(ids)))
                found += client.receipts(subject=python_value(chance.choice(whos)))
                assert [r.removed for r in found if isinstance(r, Receipt)] == [1]
