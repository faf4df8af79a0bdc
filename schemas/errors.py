"""Errors whose message is written for the person who can fix the cause."""


class UnlearndError(Exception):
    """The base of every expected failure. The command line prints it without a traceback."""


class ConfigError(UnlearndError, ValueError):
    """The config is malformed, past a limit, or at odds with what is stored."""


class StorageError(UnlearndError):
    """A journal or a secrets file cannot be opened or written."""


class DamagedJournal(StorageError):
    """A journal opens, but its entries are not those that were committed."""


class RecordError(UnlearndError, ValueError):
    """A record cannot be encoded. It names the field and the cause, never the value."""

    def __init__(self, field: str, cause: str, code: str = "bad_value") -> None:
        super().__init__(f"field {field!r} {cause}")
        self.field = field
        self.code = code
