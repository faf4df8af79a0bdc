"""The readable rule that a Littlestone model releases."""

from datetime import date

import msgspec

from unlearnd.schemas.features import Class


class Condition(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Holds when the feature is present and passes every test that is given."""

    feature: str
    at_least: float | date | None = None
    below: float | date | None = None
    one_of: tuple[Class, ...] | None = None


class Rule(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Predicts `then` if all the conditions of any one case hold, and `otherwise` if not."""

    text: str  # the same, for people
    cases: tuple[tuple[Condition, ...], ...]
    then: Class
    otherwise: Class
    name: str | None = None  # what the user's rule table calls it
