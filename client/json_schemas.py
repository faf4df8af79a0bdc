"""JSON Schemas of the events, the outputs and the config, made from their types."""

from typing import Any

import msgspec

from unlearnd.learning.families import FAMILIES
from unlearnd.schemas.config import NAME, Config
from unlearnd.schemas.events import Event
from unlearnd.schemas.features import KINDS
from unlearnd.schemas.outputs import FORMAT, Ensemble, Output

JsonSchema = dict[str, Any]

# Rules of `__post_init__`, which the types cannot show.
_EXACTLY_ONE = {
    "Delete": ("id", "target"),
    "Forget": ("subject", "target"),
    "Feature": KINDS,
    "Label": ("classes", "range"),
}
_KEYS_OF_FORMAT_2 = ("crosses", "threshold", "trees", "parts")
_DURATION = r"^\s*\d+(\.\d+)? ?(ms|s|m|h|d)\s*$"
_DURATIONS = {
    "Config": ("erase_within", "suppress_for", "stall_after"),
    "KafkaConfig": (
        "session_timeout",
        "retention_check_interval",
        "cleaner_backoff",
        "file_delete_delay",
    ),
    "ModelConfig": ("publish_every",),
}


def json_schemas() -> dict[str, JsonSchema]:
    """By file name."""
    return {"events.json": _events(), "outputs.json": _outputs(), "config.json": _config()}


def _events() -> JsonSchema:
    schema = _schema(Event, "An unlearnd message: one event, or an array of them")
    schema["$defs"]["Event"] = {key: schema.pop(key) for key in ("anyOf", "discriminator")}
    event = {"$ref": "#/$defs/Event"}
    return schema | {"anyOf": [event, {"type": "array", "items": event}]}


def _outputs() -> JsonSchema:
    schema = _schema(Output | Ensemble, "An unlearnd output")
    definitions = schema["$defs"]
    release = definitions["Release"]
    for family in FAMILIES:
        own = _schema(family.release, "")["$defs"]
        release["properties"] |= own.pop(family.release.__name__)["properties"]
        definitions |= own
    for name, definition in definitions.items():
        if "format" in definition["properties"] and name != "Release":
            definition["properties"]["format"]["const"] = 2 if name == "Ensemble" else FORMAT
    release["if"] = {"anyOf": [{"required": [key]} for key in _KEYS_OF_FORMAT_2]}
    release["then"], release["else"] = ({"properties": {"format": {"const": n}}} for n in (2, 1))
    _limit_crosses_and_threshold(release["properties"])
    definitions["Ensemble"]["properties"]["parts"]["items"] = {"$ref": "#/$defs/Release"}
    definitions["Guarantee"]["properties"]["method"] = {"enum": _methods()}
    return schema


def _config() -> JsonSchema:
    schema = _schema(Config, "unlearnd.toml")
    definitions = schema["$defs"]
    section = definitions["ModelConfig"]["properties"]
    for family in FAMILIES:  # a key of another family draws only a warning
        own = _schema(family.config, "")["$defs"]
        section |= own.pop(family.config.__name__)["properties"]
        definitions |= own
    section["method"]["enum"] = _methods()
    _limit_crosses_and_threshold(section)
    for name, definition in definitions.items():
        definition["additionalProperties"] = False
        for key in _DURATIONS.get(name, ()):
            definition["properties"][key]["pattern"] = _DURATION
    name_rule = {"pattern": f"^{NAME.pattern}$"}
    definitions["Config"]["properties"]["models"]["propertyNames"] = name_rule
    definitions["KafkaConfig"]["properties"]["prefix"] |= name_rule
    return schema


def _limit_crosses_and_threshold(properties: JsonSchema) -> None:
    properties["crosses"]["items"] |= {"minItems": 2, "maxItems": 2, "uniqueItems": True}
    properties["threshold"] |= {"exclusiveMinimum": 0, "exclusiveMaximum": 1}


def _methods() -> list[str]:
    return sorted(method for family in FAMILIES for method in family.methods)


def _schema(shape: Any, title: str) -> JsonSchema:
    schema = msgspec.json.schema(shape)
    for name, definition in schema["$defs"].items():
        if keys := _EXACTLY_ONE.get(name):
            definition["oneOf"] = [
                {"required": [key], "properties": {key: {"not": {"type": "null"}}}} for key in keys
            ]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title, **schema}
