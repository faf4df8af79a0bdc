"""A column's value as an id or a subject, spelled as a person would in a request."""

import json
import re
from base64 import b64decode
from collections.abc import Sequence
from typing import Any, NamedTuple

from unlearnd.client.binary_keys import ReorderedUuid, UnknownBytes, binary_key
from unlearnd.schemas.errors import RecordError
from unlearnd.schemas.keys import EXACT_FLOATS
from unlearnd.streams.debezium.columns import Column
from unlearnd.streams.debezium.rows import Row, Schema

_EXACT_FLOAT32S = 2**24
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
_UUID_IN_BASE64 = re.compile(r"[A-Za-z0-9+/]{21}[AQgw]==")


class FeedKey(NamedTuple):
    text: str
    old_spelling: str  # as a journal of format 1 has it, so a record may be stored under that
    doubt: RecordError | None = None  # why no row may be learned under it; a delete still counts

    @property
    def former(self) -> str | None:
        return None if self.old_spelling == self.text else self.old_spelling


def read_id(columns: Sequence[Column], key: Row) -> FeedKey:
    """Several columns make a JSON array. We trim each, as the service trims only the ends."""
    parts = [_read(column, key, is_subject=False) for column in columns]
    if len(parts) == 1:
        return parts[0] or FeedKey("", "")
    return FeedKey(
        _array([part.text.strip() if part else None for part in parts]),
        _array([part.old_spelling if part else None for part in parts]),
        next((part.doubt for part in parts if part and part.doubt), None),
    )


def read_subject(column: Column, row: Row) -> FeedKey | None:
    subject = _read(column, row, is_subject=True)
    if subject and subject.doubt:
        raise subject.doubt
    return subject if subject and subject.text.strip() else None


def _read(column: Column, row: Row, *, is_subject: bool) -> FeedKey | None:
    if (sent := column.read(row, column.spelling)) is None:
        return None
    value, schema = row.values[column.name], column.schema(row)
    doubt = _float_doubt(value, schema) or _base64_doubt(value, schema, is_subject)
    if schema.type == "bytes" and not schema.name and sent and _BASE64.fullmatch(sent):
        try:
            return FeedKey(binary_key(b64decode(sent)), sent)
        except ReorderedUuid as error:
            doubt = f"{error}: have the table or the connector give it as text"
        except UnknownBytes as error:
            # An id stays in base64, by which the feed's own deletes find it.
            doubt = (
                f"{error}: set binary.handling.mode=hex in the connector" if is_subject else None
            )
    return FeedKey(sent, sent, RecordError(column.name, doubt) if doubt else None)


def _float_doubt(value: Any, schema: Schema) -> str | None:
    exact = _EXACT_FLOAT32S if schema.type == "float" else EXACT_FLOATS
    in_float_column = isinstance(value, int) and schema.type in ("float", "double")
    if (isinstance(value, float) or in_float_column) and abs(value) >= exact:
        return (
            f"is a float of 2^{exact.bit_length() - 1} or more, which may have lost digits: make "
            "it an integer or text, or set decimal.handling.mode=precise in the connector"
        )
    return None


def _base64_doubt(value: Any, schema: Schema, is_subject: bool) -> str | None:
    if schema.type or schema.name or not isinstance(value, str):
        return None
    # Longer base64 is too long for a UUID or a likely decimal, so it is text, such as a hashed id.
    padded = value.endswith("=") and len(value) <= 24 and _BASE64.fullmatch(value)
    if _UUID_IN_BASE64.fullmatch(value) or (is_subject and padded):
        return (
            "may be text, or a UUID or a decimal in base64: set schemas.enable=true for the "
            "connector's converters, or give a decimal's scale under source.decimals"
        )
    return None


def _array(parts: list[str | None]) -> str:
    return json.dumps(parts, ensure_ascii=False, separators=(",", ":"))
