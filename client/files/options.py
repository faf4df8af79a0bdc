"""What a user can tell us about a file, and the error that asks for it."""

from dataclasses import dataclass, fields
from typing import Literal

from unlearnd.schemas.errors import UnlearndError


class FileError(UnlearndError):
    """A file cannot be read, or could be read in two ways. It never quotes a record's values."""


@dataclass(frozen=True)
class ReadOptions:
    """None means that the file itself must show it."""

    columns: tuple[str, ...] | None = None  # for a file with no header
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["dmy", "mdy"] | None = None

    def flags(self) -> list[str]:
        """These options as a command line gives them."""
        words = []
        for field in fields(self):
            if (value := getattr(self, field.name)) != field.default:
                text = value if isinstance(value, str) else ",".join(value)
                words += [f"--{field.name.replace('_', '-')}", text]
        return words
