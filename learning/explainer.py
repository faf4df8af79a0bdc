"""What the explainers of linear models and of trees have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np

from unlearnd.learning.encoding.values import log_spaced
from unlearnd.learning.explanation import Effect, Explanation, Reason, Reasons, Value
from unlearnd.learning.measures import Values
from unlearnd.schemas.features import Class, Feature
from unlearnd.schemas.outputs import Release


class Explainer(ABC):
    """A *line* is the place of one of a model's scores. Only softmax has more than one."""

    _baselines: Values  # for each line
    _noise = 0.0

    def __init__(self, release: Release) -> None:
        self._release = release
        low, high = release.label.range or (-1, 1)
        self._middle, self._unit = (low + high) / 2, (high - low) / 2  # of a score of 0, and of 1

    def explanation(self, of_class: int | None) -> Explanation:
        """Of several classes' scores, each effect is on the one that it moves most."""
        release, label = self._release, self._release.label
        if release.loss == "softmax":
            score = "the score of a class, whose odds grow e times with each unit"
        elif label.classes:
            second = label.classes[1]
            spelt = str(second).lower() if isinstance(second, bool) else second
            score = f"the log-odds that {label.column} is {spelt}"
        else:
            score = label.column
        return Explanation(
            model=release.model,
            version=release.version,
            score=score,
            noise=self._noise,
            effects=sorted(self._effects(of_class), key=lambda effect: -effect.size),
        )

    def reasons(
        self, records: Sequence[Mapping[str, Any]], predictions: list[Class], chances: Values | None
    ) -> list[Reasons]:
        lines = np.zeros(len(records), np.intp)
        if len(self._baselines) > 1 and chances is not None:
            lines = chances.argmax(axis=1)
        classes, explained = self._release.label.classes or (), []
        for row, reasons in enumerate(self._reasons(records, lines.tolist())):
            baseline, prediction = float(self._baselines[lines[row]]), predictions[row]
            chance = None if chances is None else float(chances[row, classes.index(prediction)])
            explained.append(
                Reasons(
                    prediction=prediction,
                    probability=chance,
                    score=baseline + sum(reason.effect for reason in reasons),
                    baseline=baseline,
                    reasons=sorted(reasons, key=lambda reason: -abs(reason.effect)),
                )
            )
        return explained

    def _line_to_show(self, sizes: Values, of_class: int | None) -> tuple[int, Class | None]:
        """Given an effect's size on each line. The line's class comes with it."""
        if len(sizes) == 1:
            return 0, None
        line = int(sizes.argmax()) if of_class is None else of_class
        return line, (self._release.label.classes or ())[line]

    @abstractmethod
    def _effects(self, of_class: int | None) -> list[Effect]: ...

    @abstractmethod
    def _reasons(
        self, records: Sequence[Mapping[str, Any]], lines: list[int]
    ) -> list[list[Reason]]: ...


def values_to_show(feature: Feature, points: int) -> tuple[Value, ...]:
    """A range or dates are shown at so many points."""
    if feature.categories is not None:
        return (*feature.categories, None)
    if feature.dates:
        first, last = feature.dates
        days = np.linspace(first.toordinal(), last.toordinal(), points)
        return tuple(dict.fromkeys(date.fromordinal(round(day)) for day in days))
    if not feature.range:
        return feature.knots or ()
    low, high = feature.range
    inner = np.linspace(low, high, points)[1:-1].tolist()
    digits = 12
    if feature.scale == "log":
        inner, digits = log_spaced(low, high, points)[1:-1].tolist(), 3
    rounded = {float(f"{value:.{digits}g}") for value in inner}
    return (low, *sorted(value for value in rounded if low < value < high), high)
