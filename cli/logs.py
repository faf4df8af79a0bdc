"""Logs for an operator, as text or as JSON lines."""

import json
import logging
import traceback
from types import TracebackType

from unlearnd.schemas.times import stamp


def describe_bug(error: BaseException, trace: TracebackType | None) -> str:
    """Where it happened and of what kind, without the message, which could quote a record."""
    return "".join(traceback.format_tb(trace)) + f"{type(error).__module__}.{type(error).__name__}"


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time, level, message = stamp(record.created), record.levelname.lower(), record.getMessage()
        if record.name != "unlearnd":  # a library's arguments could quote a message's bytes
            message = f"{record.name}: {str(record.msg).partition(chr(10))[0]}"
        if record.exc_info and record.exc_info[1]:
            message += "\n" + describe_bug(record.exc_info[1], record.exc_info[2])
        if self._as_json:
            return json.dumps({"time": time, "level": level, "message": message})
        return f"{time} {level:7} {message}"


def start_logging(level: str, as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("unlearnd").setLevel(level.upper())
    # aiokafka reports each retry as an error. We log once, when a retry is not enough.
    for name in ("aiokafka", "asyncio"):
        logging.getLogger(name).setLevel(logging.ERROR if level == "debug" else logging.CRITICAL)
