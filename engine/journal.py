"""The engine's only effect on the world: commits, which a journal makes durable."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self

import msgspec

from unlearnd.schemas.outputs import Output


class Encoded(NamedTuple):
    """An output with the bytes that stand for it everywhere."""

    output: Output
    data: bytes

    @classmethod
    def of(cls, output: Output) -> Self:
        return cls(output, msgspec.json.encode(output))


class Forward(NamedTuple):
    """A message for another partition."""

    partition: int
    received_at: float
    message: bytes


@dataclass
class Commit:
    """Changes that become durable and visible together, or not at all."""

    entries: dict[bytes, bytes | None] = field(default_factory=dict)  # None deletes
    outputs: list[Encoded] = field(default_factory=list)
    forwards: list[Forward] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.entries or self.outputs or self.forwards)

    def put(self, key: bytes, value: msgspec.Struct) -> None:
        self.entries[key] = msgspec.json.encode(value)

    def take(self) -> "Commit":
        """Move everything into a new commit, and leave this one empty."""
        taken = Commit(self.entries, self.outputs, self.forwards)
        self.entries, self.outputs, self.forwards = {}, [], []
        return taken


class Journal(Protocol):
    async def write(self, commit: Commit) -> None:
        """Return once the commit is durable. After an error the shard must be restored."""

    async def erase(self) -> tuple[str, ...]:
        """Physically remove all that earlier commits deleted or replaced.

        Returns the names of the stores, once reading them back shows that it is gone.
        """
