"""The Kafka topics."""

from dataclasses import dataclass

# Marks a message that needs no further routing. A worker's holds the original timestamp.
FORWARDED_HEADER = "unlearnd-forwarded"


@dataclass(frozen=True)
class Topics:
    events: str
    journal: str
    models: str
    receipts: str
    rejected: str

    @classmethod
    def under(cls, prefix: str) -> "Topics":
        return cls(*(f"{prefix}.{role}" for role in cls.__dataclass_fields__))
