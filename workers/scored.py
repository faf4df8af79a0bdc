"""What `unlearnd score` writes for each message that it reads."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from unlearnd.client.model import Model
from unlearnd.client.rendering import moved_aside
from unlearnd.schemas.errors import RecordError
from unlearnd.workers.predictions import faults_of, predictions_of

_ERROR = "prediction_error"
_ADDED = ("prediction", "prediction_version", "probabilities", _ERROR)
# Fields that the model does not read stay as bytes, so that no number is rounded on its way.
_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def scored(model: Model, messages: Sequence[Any]) -> list[bytes | None]:
    """A value for each message. A tombstone stays one, so that it deletes the scored copy too."""
    values: list[bytes | None] = [None] * len(messages)
    objects = {}
    for place, message in enumerate(messages):
        try:
            if message.value is not None:
                objects[place] = _decode_object(message.value)
        except (ValueError, RecursionError):
            values[place] = error_about(message, "is not a JSON object")
    for place, answer in _answers(model, objects):
        values[place] = msgspec.json.encode(_making_room(objects[place]) | answer)
    return values


def error_about(message: Any, cause: str) -> bytes:
    """A value that stands in for a message which cannot be passed on, and says where that is."""
    where = f"offset {message.offset} of {message.topic}, partition {message.partition}"
    return msgspec.json.encode({_ERROR: f"the message at {where}, {cause}"})


def _answers(
    model: Model, objects: dict[int, dict[str, msgspec.Raw]]
) -> Iterator[tuple[int, dict[str, Any]]]:
    names, records = [feature.name for feature in model.release.features], {}
    for place, fields in objects.items():
        try:
            records[place] = _record(fields, names)
        except RecordError as fault:
            yield place, {_ERROR: str(fault)}
    try:
        answers = predictions_of(model, list(records.values()))
    except RecordError:
        places = list(records)
        for index, error in faults_of(model, list(records.values())):
            del records[places[index]]
            yield places[index], {_ERROR: str(error)}
        answers = predictions_of(model, list(records.values()))
    classes = [c if isinstance(c, str) else _json_text(c) for c in answers.classes or ()]
    for index, place in enumerate(records):
        answer: dict[str, Any] = {"prediction": answers.predictions[index]}
        if answers.probabilities:
            answer["probabilities"] = dict(zip(classes, answers.probabilities[index], strict=True))
        yield place, answer | {"prediction_version": answers.version}


def _record(fields: dict[str, msgspec.Raw], names: Sequence[str]) -> dict[str, Any]:
    if fields.keys().isdisjoint(names):  # an envelope, say, and each would get the same prediction
        raise RecordError(names[0], "is absent, and so is every other feature of the model")
    record = {}
    for name in filter(fields.__contains__, names):
        try:
            record[name] = msgspec.json.decode(fields[name])
        except (ValueError, RecursionError):
            raise RecordError(name, "has a number out of range, or broken text") from None
    return record


def _making_room(fields: dict[str, msgspec.Raw]) -> dict[str, Any]:
    """All of our names are freed, or a record's own `prediction` could pass for ours."""
    for name in _ADDED:
        if name in fields:
            fields[moved_aside(name, fields)] = fields.pop(name)
    return fields


def _json_text(value: Any) -> str:
    return msgspec.json.encode(value).decode()
