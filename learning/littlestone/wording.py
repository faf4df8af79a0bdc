"""Writes a rule out for people."""

from collections.abc import Sequence
from datetime import date

from unlearnd.learning.littlestone.domains import Case
from unlearnd.schemas.features import Class
from unlearnd.schemas.rules import Condition, Rule

_LONGEST = 1000  # characters of conditions in the text; `cases` always holds them all


def make_rule(
    column: str, cases: Sequence[Case], then: Class, otherwise: Class, name: str | None = None
) -> Rule:
    tests = ", or ".join(" and ".join(map(_condition, case)) for case in cases)
    if len(tests) > _LONGEST:
        tests = tests[:_LONGEST] + "…"
    outcome = f"{_value(then)} if {tests}, else" if cases else "always"
    text = f"{column} is {outcome} {_value(otherwise)}"
    if name is not None:
        text = f"{name!r}: {text}"
    return Rule(text=text, cases=tuple(cases), then=then, otherwise=otherwise, name=name)


def _condition(condition: Condition) -> str:
    name, low, high = condition.feature, condition.at_least, condition.below
    if condition.one_of is not None:
        verb = "is" if len(condition.one_of) == 1 else "is one of"
        return f"{name} {verb} {', '.join(map(_value, condition.one_of))}"
    if low is None:
        return f"{name} is present" if high is None else f"{name} < {_value(high)}"
    return (
        f"{name} >= {_value(low)}" if high is None else f"{_value(low)} <= {name} < {_value(high)}"
    )


def _value(value: Class | date) -> str:
    if isinstance(value, str):
        return repr(value)  # which also escapes what a terminal would act on
    return str(value).lower().removesuffix(".0")
