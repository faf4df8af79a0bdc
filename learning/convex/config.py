"""The keys of a convex model's section."""

import difflib

from unlearnd.schemas.config import (
    Count,
    Loss,
    ModelConfig,
    Positive,
    Probability,
    Scope,
    check_threshold,
)
from unlearnd.schemas.features import CROSS_RULE, Cross

METHOD_NAMES = ("checked", "descent", "perfect", "regularized", "regularized-weak", "distributed")
MAX_PARAMETERS = 100_000  # what one release can hold
EPSILON, DELTA, HUBER_WIDTH = 1.0, 1e-5, 0.1  # by default
SCOPE: Scope = "all"
NOISE_OR_ITERATIONS = "give noise or iterations, not both: each is derived from the other"


class ConvexConfig(ModelConfig, frozen=True, kw_only=True):
    """None stands for a default that depends on other keys."""

    loss: Loss | None = None
    l2: Positive | None = None
    epsilon: Positive = EPSILON
    delta: Probability = DELTA
    noise: Positive | None = None
    scope: Scope = SCOPE
    huber_width: Positive = HUBER_WIDTH
    iterations: Count | None = None
    radius: Positive | None = None
    crosses: tuple[Cross, ...] = ()
    threshold: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.noise is not None and self.iterations is not None:
            raise ValueError(NOISE_OR_ITERATIONS)
        classes = len(self.label.classes or ())
        fitting = ["softmax"] if classes > 2 else ["logistic", "softmax"]
        if not classes:
            fitting = ["ridge", "huber"]
        if self.loss not in fitting:
            choices = " or ".join(f'"{loss}"' for loss in fitting)
            raise ValueError(f"this label needs loss = {choices}")
        check_threshold(self.threshold, self.loss, self.label)
        self._check_crosses()

    @property
    def can_have_parts(self) -> bool:
        return self.method == "checked"

    @property
    def release_format(self) -> int:
        return 2 if self.crosses or self.threshold is not None or self.parts > 1 else 1

    @property
    def parameters(self) -> int:
        width = sum(feature.width for feature in self.features.values()) + 1
        lines = len(self.label.classes or ()) if self.loss == "softmax" else 1
        return lines * (width + sum(map(self.cross_width, self.crosses)))

    def cross_width(self, cross: Cross) -> int:
        first, second = cross
        return self.features[first].width * self.features[second].width

    def _check_crosses(self) -> None:
        seen: set[frozenset[str]] = set()
        for cross in self.crosses:
            if problem := self._problem_with(cross, seen):
                raise ValueError(f"the cross {list(cross)} {problem}")
            seen.add(frozenset(cross))
        if self.crosses and self.parameters > MAX_PARAMETERS:
            widest = max(self.crosses, key=self.cross_width)
            raise ValueError(
                f"with its crosses the model has {self.parameters:,} parameters, and the limit is "
                f"{MAX_PARAMETERS:,}. The widest is {list(widest)}, with "
                f"{self.cross_width(widest):,} columns; remove it, or give its features fewer "
                "knots or categories"
            )

    def _problem_with(self, cross: Cross, earlier: set[frozenset[str]]) -> str | None:
        if len(cross) != 2:
            return CROSS_RULE
        for name in cross:
            if name not in self.features:
                near = difflib.get_close_matches(name, self.features, n=1)
                fix = f"did you mean {near[0]!r}?" if near else "add it under features"
                if name == self.label.column:
                    fix = "the label cannot be crossed, so remove the cross"
                return f"names {name!r}, which is not a feature; {fix}"
            if not self.features[name].crossable:
                return (
                    f"names {name!r}, a {self.features[name].kind} feature; cross only features "
                    "with a range, knots, dates or categories"
                )
        if cross[0] == cross[1]:
            return "names one feature twice; for an effect that bends, give the feature knots"
        return "is listed twice; remove one" if frozenset(cross) in earlier else None
