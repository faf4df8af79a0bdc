"""What only running code shows: the service's metrics, and the fields of what calls return."""

import subprocess
import sys
import urllib.request
from contextlib import suppress
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from support.processes import eventually, free_port, listening
from unlearnd.client import Row, connect
from unlearnd.client.files import open_table
from unlearnd.client.propose import propose

# Between them, these models give every metric a sample.
CONFIG = """
erase_within = "4s"
[models.linear]
loss = "logistic"
label = { column = "y", classes = ["no", "yes"] }
features = { x = { range = [0, 100] } }
publish_every = "0s"
[models.dropped]
loss = "logistic"
label = { column = "y", classes = ["no", "yes"] }
features = { x = { range = [0, 100] } }
[models.rule]
method = "littlestone"
label = { column = "y", classes = ["no", "yes"] }
features = { x = { range = [0, 100] } }
privacy = { epsilon = 50.0, delta = 1e-6, releases = 1 }
"""


class Observed(NamedTuple):
    answers: dict  # by the calls that gave them
    metrics: dict


def observe(folder):
    """Start an embedded service in `folder`, and use it."""
    (folder / "unlearnd.toml").write_text(CONFIG)
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    serve = [sys.executable, "-m", "unlearnd.cli", "serve", "--port", str(port)]
    with subprocess.Popen(serve, cwd=folder) as process:
        try:
            eventually(lambda: listening(port) or process.poll() is not None, timeout=120)
            return Observed(_answers(url) | {"propose()": _proposal(folder)}, _metrics(url))
        finally:
            process.kill()


def fields(value, path):
    """The path of every field in an answer. A list or a dict is shown by its first item."""
    for name in (names := _field_names(value)):
        yield f"{path}.{name}"
        yield from fields(getattr(value, name), f"{path}.{name}")
    if not names and isinstance(value, list | tuple | dict) and value:
        yield from fields(_first(value), f"{path}.*")


def has_field(answers, path):
    call, *steps = path.split(".")
    value = answers[call]
    try:
        for step in steps:
            value = _first(value) if step == "*" else getattr(value, step)
    except AttributeError:
        return False
    return True


def _answers(url):
    """Load, delete and erase."""
    rows = [Row(x, {"x": x, "y": "yes" if x > 50 else "no"}, f"s{x}") for x in range(100)]
    with connect(url) as client:
        [rejection] = client.add_many("linear", [*rows, Row("bad", {"x": 1, "y": "maybe"})])
        client.add_many("rule", rows)
        client.publish("rule")
        client.add_many("dropped", rows)
        client.drop("dropped")
        receipt = client.delete("linear", 1, request="r")
        [statement] = eventually(lambda: client.receipts(request="r")[1:])
        return {
            "add_many()[0]": rejection,
            "delete()": receipt,
            "receipts()[-1]": statement,
            "latest(linear)": client.latest("linear").release,
            "latest(rule)": client.latest("rule").release,
            "describe(linear)": client.describe("linear"),
            "describe(rule)": client.describe("rule"),
            "status()": client.status(),
            "keys()": client.keys(),
            "publish(dropped)": client.publish("dropped"),
        }


def _proposal(folder):
    file = folder / "rows.csv"
    file.write_text("x,y\n" + "".join(f"{x % 50},{'ab'[x % 50 > 25]}\n" for x in range(100)))
    with open_table(file) as table:
        return propose(table, "y")


def _metrics(url):
    """Labels show only on samples, and some figures get their first a moment after a release."""
    with suppress(TimeoutError):
        eventually(lambda: all(family.samples for family in _families(url)), timeout=30)
    return {
        family.name: {
            "kind": family.type,
            "labels": sorted({label for sample in family.samples for label in sample.labels}),
        }
        for family in _families(url)
    }


def _families(url):
    with urllib.request.urlopen(f"{url}/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
    return [family for family in families if family.name.startswith("unlearnd_")]


def _field_names(value):
    """Of a msgspec struct, a dataclass or a named tuple."""
    for listed in ("__struct_fields__", "__dataclass_fields__", "_fields"):
        if hasattr(value, listed):
            return list(getattr(value, listed))
    return []


def _first(items):
    return next(iter(items.values() if isinstance(items, dict) else items))
