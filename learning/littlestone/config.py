"""The keys of a private rule's section."""

import hashlib
from collections.abc import Callable
from typing import Literal, Self

import msgspec
from msgspec.structs import replace

from unlearnd.schemas.config import Count, ModelConfig


class RuleTable(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A user's own hypothesis class."""

    table: str  # a path, relative to the config
    text: str = ""  # the file's content, filled in when the config is read


class ClassConfig(ModelConfig, frozen=True, kw_only=True):
    """A class of rules. `sanitize` needs no more, so it can read any model's section as one."""

    hypotheses: Literal["thresholds", "intervals", "points", "stumps"] | RuleTable = "stumps"
    bins: Count | None = None

    def with_files(self, read: Callable[[str], str]) -> Self:
        return self._with_table_text(lambda table: read(table.table))

    def for_journal(self) -> Self:
        return self._with_table_text(lambda table: hashlib.sha256(table.text.encode()).hexdigest())

    def _with_table_text(self, text_of: Callable[[RuleTable], str]) -> Self:
        if not isinstance(table := self.hypotheses, RuleTable):
            return self
        return replace(self, hypotheses=replace(table, text=text_of(table)))


class RuleConfig(ClassConfig, frozen=True, kw_only=True):
    learner: Literal["exponential", "lists"] = "exponential"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.privacy is None:
            raise ValueError(
                'method = "littlestone" needs a budget, such as '
                "privacy = { epsilon = 1.0, delta = 1e-6, releases = 1 }"
            )
