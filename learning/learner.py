"""What the engine asks of a model, whichever family it belongs to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from unlearnd.schemas.errors import UnlearndError
from unlearnd.schemas.outputs import Coefficients, Guarantee, Release
from unlearnd.schemas.rules import Rule

Example = TypeVar("Example")


class Uncertified(UnlearndError):
    """No model can be released. The message, "code: explanation", is published as the reason."""


@dataclass(frozen=True)
class Vitals:
    """Figures for operators. They depend on the secret state, so no release carries them."""

    distance_bound: float = 0.0  # the certified distance from the optimum
    tolerance: float = 0.0  # the most that the distance may be
    full_passes: int = 0  # over the records, since the learner was made
    retrains: int = 0  # trainings from scratch, whatever their cause


class Learner(Protocol[Example]):
    """A model's secret state.

    `encode` and `guarantee` are pure and may be used at any time. The other methods may be slow;
    the engine calls them from a thread, one at a time.
    """

    @property
    def guarantee(self) -> Guarantee: ...

    def encode(self, record: Mapping[str, Any]) -> Example:
        """Check and encode one record with its label, or raise `RecordError`."""

    def apply(self, changes: Mapping[bytes, Example | None]) -> None:
        """Add, replace or (for None) delete by keyed hash, and take the unlearning step.

        Deleting an unknown id does nothing. Changes to an empty learner train it exactly as
        `retrain` would. A failure to certify is not raised here but by `release`.
        """

    def retrain(self) -> None:
        """Rebuild all secret state from the current records alone, as a fresh start would."""

    def release(self) -> Coefficients | Rule:
        """Certify and noise the model, or raise `Uncertified`.

        Without privacy the value stays the same until the data changes. With privacy each call
        is one release of the budget, which the caller keeps count of.
        """

    def excess_loss(self, release: Release) -> float:
        """The release's objective minus the least possible, on the current records."""

    def prediction_error(self, release: Release, examples: Sequence[Example]) -> float:
        """The summed error on new examples: mistakes, or absolute error in label units."""

    def vitals(self) -> Vitals: ...

    def take_notices(self) -> list[str]:
        """Warnings for the operator's log since the last call. They hold no record's values."""
