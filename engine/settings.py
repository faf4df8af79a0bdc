"""What a driver gives the engine at the start: the config, the keys and its sources of chance."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from unlearnd.engine.keys import Hasher
from unlearnd.schemas.config import Config, ModelConfig
from unlearnd.schemas.parts import part_names, part_number, whole
from unlearnd.schemas.signing import Blake2b, HashesMany, Keyring
from unlearnd.schemas.times import seconds


@dataclass(frozen=True)
class ServiceSettings:
    config: Config
    keyring: Keyring
    new_request: Callable[[], str]  # makes up a name for a request that came without one
    seed: int | None = None  # of the noise; None takes it from the operating system
    partitions: int = 1
    partition_of: Callable[[str], int] = lambda model: 0
    purge_seconds: float = 0.0  # the longest that the stores need to remove deleted bytes
    config_read_at: float | None = None  # set where other workers may have a newer config
    hash_many: HashesMany = Blake2b.of_each  # a driver may have a quicker way

    @cached_property
    def sections(self) -> dict[str, ModelConfig]:
        """By the name of each whole model or part. To the engine, a part is an ordinary model."""
        models = self.config.models.items()
        return {part: config for name, config in models for part in part_names(name, config.parts)}

    @cached_property
    def every_model(self) -> tuple[str, ...]:
        """As a receipt lists them: the first part stands for its model."""
        return tuple(name for name in self.sections if not part_number(name))

    def home_of(self, name: str) -> int:
        """A model's first part is on the model's partition, and the others on those after it."""
        return (self.partition_of(whole(name)) + (part_number(name) or 0)) % self.partitions

    @cached_property
    def id_hasher(self) -> Hasher:
        return Hasher(self.keyring.hash_id, self.config.ignore_case)

    @cached_property
    def subject_hasher(self) -> Hasher:
        return Hasher(self.keyring.hash_subject, self.config.ignore_case)

    @cached_property
    def erase_within(self) -> float:
        return seconds(self.config.erase_within)

    @cached_property
    def suppress_for(self) -> float:
        return seconds(self.config.suppress_for)
