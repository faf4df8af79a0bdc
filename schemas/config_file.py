"""Reads `unlearnd.toml`, with errors that name the key and the fix."""

import difflib
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from unlearnd.schemas.config import Config, KafkaConfig, ModelConfig, RuleTable
from unlearnd.schemas.errors import ConfigError

T = TypeVar("T")


def load_config(path: Path) -> Config:
    """Read a config file, and the rule tables that it points to."""
    try:
        config = parse_config(_read(path, "; make one with `unlearnd init FILE --label COLUMN`"))
        for name, model in config.models.items():
            if isinstance(model.hypotheses, RuleTable):
                text = _read(path.parent / model.hypotheses.table)
                table = msgspec.structs.replace(model.hypotheses, text=text)
                config.models[name] = msgspec.structs.replace(model, hypotheses=table)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return config


def load_model(path: Path, name: str) -> ModelConfig:
    models = load_config(path).models
    if name not in models:
        raise ConfigError(f"{path} has no model {name!r}, only {', '.join(models) or 'none'}")
    return models[name]


def parse_config(text: str) -> Config:
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"not valid TOML: {error}") from None
    _check(document, inspect.type_info(Config), "")
    return _convert(document, Config, "")


def parse_kafka_options(options: dict[str, str]) -> KafkaConfig:
    """The `[kafka]` keys that a client's URL gives."""
    _check(options, inspect.type_info(KafkaConfig), "the URL")
    return _convert(options, KafkaConfig, "the URL")


def _read(path: Path, hint: str = "") -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"cannot read {path.name}: {error.strerror}{hint}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path.name} is not UTF-8; save it as UTF-8") from None


def _check(value: Any, shape: inspect.Type, where: str) -> None:
    """Walk the document beside its type, innermost first, so that an error has its full path."""
    for option in shape.types if isinstance(shape, inspect.UnionType) else (shape,):
        if isinstance(option, inspect.LiteralType) and isinstance(value, str):
            _require_known("value", value, map(str, option.values), where)
        elif isinstance(option, inspect.DictType) and isinstance(value, dict):
            for key, item in value.items():
                _check(item, option.value_type, f"{where}.{key}")
        elif isinstance(option, inspect.StructType) and isinstance(value, dict):
            fields = {field.name: field.type for field in option.fields}
            for key, item in value.items():
                _require_known("key", key, fields, where)
                _check(item, fields[key], f"{where}.{key}")
            _convert(value, option.cls, where)


def _require_known(what: str, word: str, known: Iterable[str], where: str) -> None:
    choices = list(known)
    if word not in choices:
        nearest = difflib.get_close_matches(word, choices, n=1, cutoff=0.5)
        hint = f"did you mean {nearest[0]!r}?" if nearest else f"use one of {', '.join(choices)}"
        raise _error(where, f"unknown {what} {word!r}; {hint}")


def _convert(value: Any, target: type[T], where: str) -> T:
    try:
        return msgspec.convert(value, target)
    except msgspec.ValidationError as error:
        cause, *inner = re.split(r" - at `\$(.*)`$", str(error))
        cause = cause.replace("Object missing required field", "add the key").replace(" | null", "")
        raise _error(where + "".join(inner), cause) from None


def _error(where: str, cause: str) -> ConfigError:
    return ConfigError(f"{where.lstrip('.')}: {cause}" if where else cause)
