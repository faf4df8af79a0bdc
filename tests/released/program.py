"""A user's program, written for the first release. It prints what it saw, as JSON.

Its arguments are the folder that `unlearnd` must come from, the URL to use, and a worker's URL.
"""

import json
import sys
import tempfile
from pathlib import Path

import msgspec
from click.testing import CliRunner

from released.checkout import require_imported_from
from support.processes import eventually
from unlearnd.cli.main import main
from unlearnd.client import Model, Row, connect
from unlearnd.schemas.outputs import as_published, decode_version

LOW_AND_HIGH = [{"x": 5, "note": "a"}, {"x": 95, "note": "a"}]


def command(*arguments, stdin=None):
    result = CliRunner().invoke(main, arguments, stdin, catch_exceptions=False)
    return result.exit_code, result.stdout


def verify(receipts, http):
    """Each receipt's state, by the service's keys and then offline."""
    signed = b"\n".join(map(as_published, receipts))
    with tempfile.TemporaryDirectory() as folder, connect(http) as client:
        keys = Path(folder, "keys.json")
        keys.write_bytes(msgspec.json.encode(client.keys()))
        online = command("verify", "-", "--url", http, stdin=signed)
        offline = command("verify", "-", "--key", str(keys), stdin=signed)
        forged = signed.replace(b'"removed":1', b'"removed":9')
        return {
            "online": online,
            "offline": offline,
            "forged": command("verify", "-", "--key", str(keys), stdin=forged),
        }


def use(client, http):
    rows = [
        Row(f"r{x}", {"x": x, "note": "a", "y": "yes" if x > 50 else "no"}, subject=f"c{x // 2}")
        for x in range(100)
    ]
    client.add("m", "single", rows[0].record, subject="alone")
    rejections = client.add_many("m", [*rows, Row("bad", {"x": 1, "y": "maybe"})])
    follower = client.follow("m", every=0.05)
    receipts = [
        client.delete("m", "r10", request="ticket-1"),
        *client.forget("c30", request="ticket-2"),
    ]
    rejections += client.add_many("m", [rows[60]])
    eventually(lambda: follower.model.version >= receipts[-1].version)
    model = client.latest("m")
    saved = Model(decode_version(client.latest_bytes("m")))
    with connect(http) as operator:
        found = operator.receipts(subject="c30")
        [status] = operator.status().models
        loss = operator.describe("m").loss
    return {
        "rejections": [[rejection.index, rejection.code] for rejection in rejections],
        "receipts": [[receipt.op, receipt.request, receipt.removed] for receipt in receipts],
        "found": [receipt.request for receipt in found],
        "verified": verify(receipts, http),
        "records": [model.release.records, status.records],
        "loss": loss,
        "predictions": [m.predict(LOW_AND_HIGH).tolist() for m in (model, follower, saved)],
    }


if __name__ == "__main__":
    code, url, http = sys.argv[1:]
    with connect(url) as client:
        seen = use(client, http)
    require_imported_from(code)
    print(json.dumps(seen))
