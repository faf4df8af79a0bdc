"""Commits, and the journal that a driver writes them to."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self

import msgspec

from unlearnd.schemas.outputs import Output, Receipt, Statement
from unlearnd.schemas.signing import Keyring


class Encoded(NamedTuple):
    """An output and its JSON. It is encoded once, since hashes and signatures cover the bytes."""

    output: Output
    data: bytes

    @classmethod
    def of(cls, output: Output) -> Self:
        return cls(output, msgspec.json.encode(output))


class Route(NamedTuple):
    """Says that a model's router has passed a message's events on to one of its parts."""

    part: str
    parts: int
    position: int  # the part then has all that the router read before this offset


class Forward(NamedTuple):
    """A message for another partition."""

    partition: int
    received_at: float
    message: bytes
    route: Route | None = None


@dataclass(repr=False)  # a repr would show records
class Commit:
    """Changes that become durable and visible together, or not at all."""

    entries: dict[bytes, bytes | None] = field(default_factory=dict)  # None deletes
    outputs: list[Encoded] = field(default_factory=list)
    forwards: list[Forward] = field(default_factory=list)
    unsigned: list[Receipt | Statement] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.entries or self.outputs or self.forwards or self.unsigned)

    @property
    def documents(self) -> int:
        return len(self.outputs) + len(self.unsigned)

    def put(self, key: bytes, value: msgspec.Struct) -> None:
        self.entries[key] = msgspec.json.encode(value)

    def take(self) -> "Commit":
        """Move everything into a new commit, and leave this one empty."""
        taken = Commit(self.entries, self.outputs, self.forwards, self.unsigned)
        self.entries, self.outputs, self.forwards, self.unsigned = {}, [], [], []
        return taken

    def sign(self, keyring: Keyring) -> None:
        """Turn the receipts and statements into outputs. A driver does this before it writes."""
        self.outputs += (Encoded.of(keyring.sign(document)) for document in self.unsigned)
        self.unsigned = []


class Journal(Protocol):
    async def write(self, commit: Commit) -> None:
        """Return once the commit is durable. After an error the shard must be restored."""

    async def erase(self) -> tuple[str, ...]:
        """Physically remove all that earlier commits deleted or replaced.

        Returns the names of the stores, once reading them back shows that it is gone.
        """
