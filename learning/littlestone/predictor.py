"""Applies a released rule to records."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unlearnd.learning.encoding.values import Categories, read_date, read_number
from unlearnd.learning.learner import Predictor, Records
from unlearnd.schemas.errors import UnlearndError
from unlearnd.schemas.features import Class
from unlearnd.schemas.outputs import Release
from unlearnd.schemas.rules import Condition


class RulePredictor(Predictor):
    def predict(self, records: Records) -> NDArray[Any]:
        return np.asarray(predict_rule(self.release, records))


def predict_rule(release: Release, records: Records) -> list[Class]:
    """A label class for each record. A value that the rule cannot read raises `RecordError`."""
    if (rule := release.rule) is None:
        raise UnlearndError(f"version {release.version} of {release.model!r} is not a rule")
    records = list(records)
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
