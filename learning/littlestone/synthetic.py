"""Private synthetic records, on which each rule of a model's class scores as on the real ones."""

from collections.abc import Iterator
from random import Random
from typing import Any, Literal

import numpy as np

from unlearnd.learning.encoding.values import Labels
from unlearnd.learning.littlestone.build import build_class
from unlearnd.learning.littlestone.classes import FiniteClass
from unlearnd.learning.littlestone.config import ClassConfig
from unlearnd.learning.littlestone.domains import Record
from unlearnd.learning.littlestone.sanitizer import (
    apportion,
    sanitize_by_game,
    sanitize_by_histogram,
)
from unlearnd.schemas.errors import ConfigError

Sanitizer = Literal["histogram", "game"]


class Synthesizer:
    """Counts records, then makes synthetic ones.

    Each of the label's classes is sanitized apart, which keeps every rule's confusion matrix. A
    record is in one class only, so each class may use the whole of ε.
    """

    def __init__(self, config: ClassConfig, labelled: bool = True) -> None:
        rules = build_class(config)
        if not isinstance(rules, FiniteClass):
            raise ConfigError("points on a text feature are too many to sanitize; list categories")
        if labelled and not config.label.classes:
            raise ConfigError("only a label with classes can be sanitized; leave the label out")
        self._rules = rules
        self._column = config.label.column
        self._labels = Labels(config.label) if labelled else None
        classes = config.label.classes or ()
        self._groups = [{self._column: value} for value in classes] if labelled else [{}]
        self._counts = [
            [np.zeros(domain.size + 1, np.int64) for domain in rules.domains] for _ in self._groups
        ]
        self.columns = [*config.features, *self._groups[0]]

    def add(self, record: Record) -> None:
        """Count one record, or raise `RecordError`."""
        group = int(self._labels.read(record.get(self._column))) if self._labels else 0
        for counts, cell in zip(self._counts[group], self._rules.locate(record), strict=True):
            counts[cell] += 1

    def synthesize(
        self, epsilon: float, sanitizer: Sanitizer, random: Random, rows: int | None = None
    ) -> Iterator[dict[str, Any]]:
        """Spend ε on `rows` records, or by default on about as many as were added."""
        synopses = [
            sanitize_by_game(self._rules.blocks, counts, epsilon, random)
            if sanitizer == "game"
            else sanitize_by_histogram(counts, epsilon, random)
            for counts in self._counts
        ]
        sizes = np.array([synopsis.size for synopsis in synopses])
        groups = apportion(sizes / sizes.sum(), rows or round(sizes.sum()), random)
        points = [
            zip(*(apportion(shares, count, random) for shares in synopsis.shares), strict=True)
            for synopsis, count in zip(
                synopses, np.bincount(groups, minlength=len(sizes)), strict=True
            )
        ]
        return (self._rules.example(next(points[group])) | self._groups[group] for group in groups)
