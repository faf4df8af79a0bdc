"""Writes a proposed config as TOML that a person would want to edit.

TOML writers cannot mix comments with one inline table for each feature.
"""

import json
import re
import textwrap
from collections.abc import Sequence
from datetime import date
from typing import Any

import msgspec

from unlearnd.schemas.config import ModelConfig

_WIDTH = 100
_COMMENT = textwrap.TextWrapper(_WIDTH, initial_indent="# ", subsequent_indent="# ")
_LEGEND = {
    "range": "range: a number, clipped to these ends",
    "knots": "knots: a number, whose effect may bend at each knot",
    "dates": "dates: a date, clipped to these ends",
    "categories": 'categories: one of these; any other value counts as "other"',
    "text": "text: words, hashed into this many slots",
    "vector": "vector: a list of this many numbers",
}


def render(name: str, config: ModelConfig, notes: Sequence[str]) -> str:
    kinds = {feature.kind for feature in config.features.values()}
    settings = {
        "method": "",
        "loss": "",
        "label": "",
        "id": "the column that names a record, for `delete`",
        "subject": "the column that names a person, for `forget`",
        "parts": "a deletion trains only one of them; fixed once there are records",
        "boosting": "fewer trees unlearn faster",
        "l2": "larger unlearns faster; tuned on the data, so remove it if you add privacy",
        "noise": "less keeps predictions steadier between releases, and unlearns more slowly",
        "threshold": "the second class is predicted from this probability up",
        "crosses": "pairs of features whose effects depend on each other",
    }
    chosen = msgspec.to_builtins(config, builtin_types=[date])  # without the defaults
    lines = [
        "# Proposed by `unlearnd init`. Every release repeats the label and the features, and they",
        "# are never unlearned, so keep anything that points to one person out of them.",
        "",
        'erase_within = "24h"  # how soon a deleted record is gone from every store',
        "",
        f"[models.{_key(name)}]",
        *(
            _entry(key, chosen[key]) + (comment and f"  # {comment}")
            for key, comment in settings.items()
            if key in chosen
        ),
        *(line for note in notes for line in _COMMENT.wrap(note)),
        "",
        *(f"# {text}" for kind, text in _LEGEND.items() if kind in kinds),
        f"[models.{_key(name)}.features]",
        *(_entry(column, feature) for column, feature in chosen["features"].items()),
    ]
    return "\n".join(lines) + "\n"


def _entry(key: str, value: Any) -> str:
    line = f"{_key(key)} = {_value(value)}"
    return line if len(line) <= _WIDTH else f"{_key(key)} = {_value(value, wrap=True)}"


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)


def _value(value: Any, *, wrap: bool = False) -> str:
    if isinstance(value, dict):
        pairs = (f"{key} = {_value(item, wrap=wrap)}" for key, item in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list | tuple):
        items = list(map(_value, value))
        return _wrapped(items) if wrap else f"[{', '.join(items)}]"
    if isinstance(value, date):
        return f'"{value}"'
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    # JSON's strings, numbers and booleans are TOML's too, but for the control characters it allows.
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", text)


def _wrapped(items: list[str]) -> str:
    lines = [" "]
    for item in items:
        if len(lines[-1]) + len(item) + 2 > _WIDTH and lines[-1].strip():
            lines.append(" ")
        lines[-1] += f" {item},"
    return "\n".join(["[", *lines, "]"])
