"""Applies a released rule to records."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unlearnd.learning.encoding.values import Categories, class_array, read_date, read_number
from unlearnd.learning.explanation import Explanation, Reason, Reasons
from unlearnd.learning.learner import Predictor, Records
from unlearnd.schemas.errors import UnlearndError
from unlearnd.schemas.features import Class
from unlearnd.schemas.outputs import Release
from unlearnd.schemas.rules import Condition, Rule


class RulePredictor(Predictor):
    def predict(self, records: Records) -> NDArray[Any]:
        return np.array(predict_rule(self.release, records), class_array(self.release.label).dtype)

    def explain(self, of_class: int | None) -> Explanation:
        release, score = self.release, "1 where the rule holds, and 0 elsewhere"
        text = _rule_of(release).text
        return Explanation(model=release.model, version=release.version, score=score, rule=text)

    def reasons(self, records: Sequence[Mapping[str, Any]]) -> list[Reasons]:
        rule, explained = _rule_of(self.release), []
        tested = [condition.feature for case in rule.cases for condition in case]
        for record, prediction in zip(records, predict_rule(self.release, records), strict=True):
            score, values = float(prediction == rule.then), {f: record.get(f) for f in tested}
            reasons = [Reason(name="the rule", effect=score, values=values)]
            explained.append(
                Reasons(
                    prediction=prediction,
                    probability=None,
                    score=score,
                    baseline=0,
                    reasons=reasons,
                )
            )
        return explained


def _rule_of(release: Release) -> Rule:
    if release.rule is None:
        raise UnlearndError(f"version {release.version} of {release.model!r} is not a rule")
    return release.rule


def predict_rule(release: Release, records: Records) -> list[Class]:
    """A label class for each record. A value that the rule cannot read raises `RecordError`."""
    rule, records = _rule_of(release), list(records)
    features = {feature.name: feature for feature in release.features}
    # A text feature declares no categories, so the rule's own values stand in for them.
    named = [value for case in rule.cases for test in case for value in test.one_of or ()]

    @cache
    def reader(name: str) -> Any:
        feature = features[name]
        if feature.kind in ("categories", "text"):
            return Categories(name, feature.categories or named).read
        read = read_date if feature.dates else read_number
        return lambda value: read(name, value)

    @cache
    def column(name: str) -> NDArray[np.float64]:
        read, values = reader(name), (record.get(name) for record in records)
        return np.array([math.nan if value is None else read(value) for value in values], float)

    def holds(condition: Condition) -> NDArray[np.bool_]:
        read, values = reader(condition.feature), column(condition.feature)
        passed = ~np.isnan(values)
        if condition.at_least is not None:
            passed &= values >= read(condition.at_least)
        if condition.below is not None:
            passed &= values < read(condition.below)
        if condition.one_of is not None:
            passed &= np.isin(values, [read(value) for value in condition.one_of])
        return passed

    matched = np.zeros(len(records), dtype=bool)
    for case in rule.cases:
        matched |= np.all([holds(condition) for condition in case], axis=0)
    return [rule.then if match else rule.otherwise for match in matched]
