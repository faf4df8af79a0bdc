"""What the commands that keep running share: logs, as text or as JSON lines, and a clean stop."""

import asyncio
import json
import logging
import signal
import traceback
from collections.abc import Awaitable
from contextlib import suppress

from unlearnd.schemas.errors import UnlearndError
from unlearnd.schemas.times import stamp

log = logging.getLogger("unlearnd")


def run_until_stopped(work: Awaitable[bool | None]) -> bool | None:
    """Ctrl-C and SIGTERM both unwind the work, so that it cleans up. The result is then None."""

    async def stoppable() -> bool | None:
        main = asyncio.current_task()
        assert main is not None
        with suppress(NotImplementedError):  # on Windows; Ctrl-C cancels the task everywhere
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, main.cancel)
        with suppress(asyncio.CancelledError):
            return await work
        return None

    return asyncio.run(stoppable())


def run_service(work: Awaitable[None]) -> None:
    """As `run_until_stopped`. A bug is logged without its message, and exits with 70."""
    try:
        run_until_stopped(work)
    except UnlearndError:
        raise
    except Exception as error:
        log.critical("stopping on a bug:\n%s", describe_bug(error))
        raise SystemExit(70) from None
    log.info("stopped")


def describe_bug(error: BaseException) -> str:
    """Where it happened and of what kind, without the message, which could quote a record."""
    where = "".join(traceback.format_tb(error.__traceback__))
    return f"{where}{type(error).__module__}.{type(error).__name__}"


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time, level, message = stamp(record.created), record.levelname.lower(), record.getMessage()
        if record.name != "unlearnd":  # a library's arguments could quote a message's bytes
            message = f"{record.name}: {str(record.msg).partition(chr(10))[0]}"
        if record.exc_info and record.exc_info[1]:
            message += "\n" + describe_bug(record.exc_info[1])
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
