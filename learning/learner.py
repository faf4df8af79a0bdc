"""What a family of models is, and what the engine and the client ask of one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Protocol, TypeVar, runtime_checkable

from unlearnd.learning.explanation import Explanation, Reasons
from unlearnd.schemas.config import ModelConfig
from unlearnd.schemas.errors import UnlearndError
from unlearnd.schemas.outputs import Guarantee, Release

Records = Iterable[Mapping[str, Any]]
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


@runtime_checkable
class EncodesColumns(Protocol):
    """A learner may have this too, if it is quicker with many records at once."""

    def encode_columns(self, columns: Mapping[str, Sequence[Any]]) -> Sequence[Any] | None:
        """As `encode` of each record, or None to have them encoded one by one.

        For each feature and the label, `columns` has every record's value or None.
        """


class Learner(Protocol[Example]):
    """A model's secret state.

    `encode`, `can_score` and `guarantee` are pure and may be used at any time. The other methods
    may be slow; the engine calls them from a thread, one at a time.
    """

    @property
    def guarantee(self) -> Guarantee: ...

    def encode(self, record: Mapping[str, Any]) -> Example:
        """Check and encode one record with its label, or raise `RecordError`."""

    def apply(self, changes: Mapping[bytes, Example | None]) -> None:
        """Add, replace or (for None) delete by keyed hash, and take the unlearning step.

        Deleting an unknown id does nothing. Changes to an empty learner train it exactly as
        `retrain` would. A failure to certify is not raised here but by `release_fields`.
        """

    def retrain(self) -> None:
        """Rebuild all secret state from the current records alone, as a fresh start would."""

    def train_throwaway(self) -> None:
        """Do the work of `retrain`, so that it can be timed, but change nothing."""

    def release_fields(self) -> dict[str, Any]:
        """Certify and noise the model, as fields of the family's release, or raise `Uncertified`.

        Without privacy the value stays the same until the data changes. With privacy each call
        is one release of the budget, which the caller keeps count of.
        """

    def can_score(self, release: Release) -> bool:
        """Whether the next two methods can read a release that has this model's columns."""

    def excess_loss(self, release: Release) -> float:
        """The release's objective minus the least possible, on the current records."""

    def prediction_error(self, release: Release, examples: Sequence[Example]) -> float:
        """The summed error on new examples: mistakes, or absolute error in label units."""

    def vitals(self) -> Vitals: ...

    def take_notices(self) -> list[str]:
        """Warnings for the operator's log since the last call. They hold no record's values."""


class Predictor:
    """Applies a release to records. Predictions are numpy arrays."""

    has_probabilities = False

    def __init__(self, release: Release) -> None:
        self.release = release

    def predict(self, records: Records) -> Any:
        raise NotImplementedError

    def predict_proba(self, records: Records) -> Any:
        raise UnlearndError(f"{self.release.model!r} gives no probabilities; use predict")

    def explain(self, of_class: int | None) -> Explanation:
        """Where each class has its own score, `of_class` may choose one by its index."""
        raise UnlearndError(f"{self.release.model!r} is of a kind that cannot be explained")

    def reasons(self, records: Sequence[Mapping[str, Any]]) -> list[Reasons]:
        raise UnlearndError(f"{self.release.model!r} is of a kind that gives no reasons")

    def sklearn_estimator(self) -> Any:
        """A fitted estimator of encoded rows."""
        raise UnlearndError(f"{self.release.model!r} is not a linear model")


@dataclass(frozen=True, kw_only=True)
class Family:
    """A folder of `learning/` defines one, and `families.py` lists it."""

    methods: tuple[str, ...]  # the values of a config's `method` that choose it
    config: type[ModelConfig]
    # Linear models and rules use these two types as they are. Any other family extends them.
    release: type[Release] = Release
    guarantee: type[Guarantee] = Guarantee
    learner: Callable[[Any, int | None], Learner[Any]]  # from a config and a seed
    predictor: Callable[[Any], Predictor]  # from a release
    advice: Callable[[Any], list[str]] = lambda config: []  # warnings about a config
    # From the releases of a model's parts: the fields of one release that scores their mean.
    average: Callable[[Any], dict[str, Any]] | None = None
    exact: bool = False  # it has no distance to certify


def imported_on_use(name: str) -> Callable[..., Any]:
    """Stands for "module:function". A client that only predicts then never loads a solver."""
    return lambda *arguments: resolve_name(name)(*arguments)
