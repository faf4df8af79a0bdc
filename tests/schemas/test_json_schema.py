"""The published JSON Schemas: current, true of real documents, and strict where we are."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from support import adult
from support.events import add, delete, drop, forget, publish
from support.memory import MemoryService
from support.service import small_models
from unlearnd.cli.json_schema import json_schemas
from unlearnd.client.config_file import parse_config
from unlearnd.learning.convex.config import ConvexConfig
from unlearnd.schemas.config import Config, KafkaConfig, Privacy, Source
from unlearnd.schemas.errors import ConfigError
from unlearnd.schemas.events import BadEvent, decode_event
from unlearnd.schemas.features import Feature, Label

DOCS = Path(__file__).parents[2] / "docs"
PAGES = [DOCS.parent / "README.md", *DOCS.glob("*.md")]
BUDGET = "privacy = { epsilon = 50.0, delta = 1e-6, releases = 1, records = 100 }"


def validator(name):
    schema = json.loads((DOCS / "schemas" / f"{name}.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)


def toml_as_json(text):
    return json.loads(json.dumps(tomllib.loads(text), default=str))


def documented(language, pages=PAGES):
    fenced = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [block for page in pages for block in fenced.findall(page.read_text())]


def test_the_committed_files_are_current():
    committed = {file.name: json.loads(file.read_text()) for file in (DOCS / "schemas").iterdir()}
    current = json.loads(json.dumps(json_schemas()))
    assert committed == current, "run: python -m unlearnd.cli.json_schema docs/schemas"


def test_real_outputs_are_valid():
    service = MemoryService(
        small_models("m")
        + small_models("wide").replace("logistic", "softmax")
        + small_models("crossed").replace("l2 = 0.01", 'crosses = [["x", "note"]]\nthreshold = 0.3')
        + small_models("private").replace('publish_every = "0s"', BUDGET)
        + small_models("rule").replace('publish_every = "0s"', f'method = "littlestone"\n{BUDGET}')
    )
    for model in service.shard.models:
        service.send(*(add(i, "s", model) for i in range(100)), publish(model))
    service.wait()
    service.send(delete(41), drop("wide"), forget("s"), b"not JSON")
    service.wait(86_400)
    service.erase()
    outputs, schema = [json.loads(output.data) for output in service.outputs], validator("outputs")
    for output in outputs:
        schema.validate(output)
        schema.validate(output | {"added_later": 1})
        assert not schema.is_valid(output | {"format": 3 if output["type"] == "release" else 2})
        assert schema.is_valid(output | {"format": 1}) == ("crosses" not in output)
        assert not schema.is_valid(output | {"model": 5})
    assert len({output["type"] for output in outputs}) == 5
    assert any("rule" in output for output in outputs)
    assert any("crosses" in output for output in outputs)


def test_documented_events_are_valid():
    lines = [line for block in documented("json") for line in block.splitlines()]
    events = [json.loads(line) for line in lines if line.startswith('{"op"')]
    assert len({event["op"] for event in events}) == 5
    validator("events").validate(events)


def test_documented_configs_are_valid():
    """A block that has a label is a whole config. Others show a few keys, and need no more."""
    blocks, schema = documented("toml"), validator("config")
    for block in blocks:
        if "[models." in block and "label" in block:
            parse_config(block)
            schema.validate(toml_as_json(block))
        elif block.startswith("["):
            assert {e.validator for e in schema.iter_errors(toml_as_json(block))} <= {"required"}
    assert sum("label" in block for block in blocks) >= 2


@pytest.mark.parametrize(
    "section", [Config, KafkaConfig, ConvexConfig, Privacy, Source, Feature, Label]
)
def test_the_reference_has_a_row_for_every_key(section):
    rows = re.findall(r"^\| (`.*?) \|", (DOCS / "config.md").read_text(), re.MULTILINE)
    listed = set(re.findall(r"`(?:\w+\.)?(\w+)", " ".join(rows)))
    assert set(section.__struct_fields__) - {"name"} <= listed


@pytest.mark.parametrize(
    ("event", "valid"),
    [
        (add(1, "s"), True),
        (add("a", later=1), True),
        (forget(None, target="0" * 32), True),
        (add(""), False),
        (add(1.5), False),
        (add(1, record=[]), False),
        (delete(None), False),
        (delete(1, target="0" * 32), False),
        (forget(None, target="xyz"), False),
        (delete(1, request="r" * 257), False),
        ({"op": "remove", "model": "m"}, False),
        ({"op": "drop"}, False),
    ],
)
def test_the_schema_and_the_service_agree_on_an_event(event, valid):
    assert validator("events").is_valid(event) == valid
    if valid:
        decode_event(json.dumps(event).encode())
    else:
        with pytest.raises(BadEvent):
            decode_event(json.dumps(event).encode())


def test_a_real_config_is_valid():
    validator("config").validate(toml_as_json('erase_within = "1.5 h"\n' + adult.section()))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("l2 =", "l3 ="),
        ("0.01", "0"),
        ("l2 = 0.01", "threshold = 1.0"),
        ("l2 = 0.01", 'crosses = [["x"]]'),
        ("l2 = 0.01", 'crosses = [["x", "x"]]'),
        ('"logistic"', '"hinge"'),
        ('"0s"', '"soon"'),
        ("models.m", 'models."m/1"'),
        ("range = [0, 100]", "range = [0, 100], text = 4"),
        ("range = [0, 100]", 'dates = ["2020-01-01", "tomorrow"]'),
        (', classes = ["no", "yes"]', ""),
    ],
)
def test_the_schema_and_the_service_refuse_the_same_config(right, wrong):
    text = small_models("m").replace(right, wrong)
    assert not validator("config").is_valid(toml_as_json(text))
    with pytest.raises(ConfigError):
        parse_config(text)


def test_the_schema_knows_every_key_that_holds_a_duration():
    settings = [f'{key} = "soon"' for key in Config.__struct_fields__]
    settings += [f'kafka.{key} = "soon"' for key in KafkaConfig.__struct_fields__]
    passes = {}
    for line in settings:
        try:
            parse_config(text := f"{line}\n{small_models('m')}")
        except ConfigError as error:
            if "not a duration" in str(error):
                passes[line] = validator("config").is_valid(toml_as_json(text))
    assert len(passes) >= 7
    assert not any(passes.values()), passes
