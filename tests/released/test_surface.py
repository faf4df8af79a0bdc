"""Everything that a release documented or exported is still there, and is used in the same way.

A failure here is mended in the source. The records in `surfaces/` never change.
"""

import json
import re
from pathlib import Path

import pytest

from released import commands, formats, names, routes, running
from released.compatibility import breaks
from support.commands import unlearnd
from unlearnd.cli.json_schema import json_schemas

RECORDS = sorted(Path(__file__).with_name("surfaces").glob("*.json"))
assert RECORDS
SCHEMAS = json.loads(json.dumps(json_schemas()))  # as they are written to docs/schemas


@pytest.fixture(params=RECORDS, ids=lambda record: record.stem)
def released(request):
    return json.loads(request.param.read_text())


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    return running.observe(tmp_path_factory.mktemp("service"))


def assert_kept(then, now):
    assert then, "nothing was recorded"
    broken = [f"{name}: {how}" for name in then for how in breaks(then[name], now.get(name))]
    if broken:
        pytest.fail("\n".join(["These changes break a released program:", *broken]), pytrace=False)


def test_python_names(released):
    assert_kept(released["python"], names.survey(released["python"]))


def test_commands_and_flags(released, tmp_path):
    today = commands.survey()
    # This default has moved into the config, so only a run shows it.
    (config := tmp_path / "unlearnd.toml").write_text(running.CONFIG)
    [replicas] = set(re.findall(r"-factor (\d+)", unlearnd("topics", "--config", config).stdout))
    today["unlearnd topics --replication"]["default"] = replicas
    assert_kept(released["commands"], today)


def test_routes(released):
    assert_kept(released["routes"], routes.survey())


def test_config_keys(released):
    assert_kept(released["config"], formats.config(SCHEMAS["config.json"]))


def test_events(released):
    assert_kept(released["events"], formats.accepted(SCHEMAS["events.json"]))


def test_outputs(released):
    assert_kept(released["outputs"], formats.published(SCHEMAS["outputs.json"]))


def test_metrics(released, live):
    assert_kept(released["metrics"], live.metrics)


def test_attributes_of_what_calls_return(released, live):
    found = {path: {} for path in released["answers"] if running.has_field(live.answers, path)}
    assert_kept(released["answers"], found)
