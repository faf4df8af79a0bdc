"""What a release has stored opens, whole, in every later one. Never edit a sample; add one.

Each folder of `stored/` is a data directory as SQL, with its config and its throwaway secrets. The
Kafka journal holds the same entries.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from support.processes import eventually
from support.service import small_record
from unlearnd.client import Rejected
from unlearnd.client.proof import authenticate
from unlearnd.schemas.events import Forget
from unlearnd.schemas.outputs import Receipt

SAMPLES = sorted((Path(__file__).parent / "stored").iterdir())


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_an_earlier_data_directory_opens_whole(deploy, sample):
    deployment = deploy("")
    shutil.copy(sample / "config.toml", deployment.config)
    shutil.copy(sample / "keys.json", deployment.secrets)
    deployment.data.mkdir()
    with closing(sqlite3.connect(deployment.data / "journal.sqlite")) as db:
        db.executescript((sample / "journal.sql").read_text())
        signed = [data for (data,) in db.execute("SELECT data FROM receipts")]

    with deployment.start().client() as client:
        assert len(authenticate(signed, client.keys())) == 3
        [waiting] = [
            r for r in eventually(lambda: client.receipts(request="open")) if isinstance(r, Receipt)
        ]
        assert (waiting.removed, waiting.sequence) == (1, 3)
        assert client.latest("m").release.records == 3

        again = [(id, small_record(id), f"s{id}") for id in range(6)]
        assert [r.index for r in client.add_many("m", again)] == [0, 1, 2]
        client.send([Forget(model="m", subject="s5")])
        assert client.publish("m").records == 2
        assert client.latest("private").release.spent == 1
        with pytest.raises(Rejected, match="budget_spent"):
            client.publish("private")
