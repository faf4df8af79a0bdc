"""What a convex unlearning method is given, and what it must do."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from unlearnd.learning.convex.arrays import Array
from unlearnd.learning.convex.budget import Calibration
from unlearnd.learning.convex.certificate import RowLimits
from unlearnd.learning.convex.config import DELTA, EPSILON, SCOPE
from unlearnd.learning.convex.losses import Loss
from unlearnd.learning.convex.noise import Noise, default_noise
from unlearnd.learning.convex.objective import Objective
from unlearnd.learning.convex.rows import Batch, RecordId, Rows
from unlearnd.schemas.config import Scope

DEFAULT_L2 = 1e-4


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A model's keys, with the config's meanings. None leaves the choice to the method."""

    loss: Loss
    l2: float | None = None
    noise: float | None = None
    epsilon: float = EPSILON
    delta: float = DELTA
    scope: Scope = SCOPE
    iterations: int | None = None
    radius: float | None = None
    seed: int | None = None
    privacy: Calibration | None = None
    parts: int = 1  # of which this is one. Their releases must hide a deletion together.
    row_limits: RowLimits | None = None  # what is known of every row, beyond ‖x‖ ≤ 1

    @property
    def l2_or_default(self) -> float:
        return self.l2 or DEFAULT_L2

    @property
    def noise_or_default(self) -> float:
        return self.noise or default_noise(bool(self.loss.classes))


class Method(ABC):
    """Keeps a model close to the optimum of `rows`, which its owner changes.

    The owner calls `train` first, and again whenever the rows fill up from none. A constructor
    does no heavy work, and raises `ConfigError` for settings that the method cannot serve.
    """

    def __init__(self, settings: Settings, rows: Rows) -> None:
        self.settings = settings
        self.rows = rows
        self.loss = settings.loss
        self.shape = settings.loss.shape(rows.width)
        self.noise = Noise(settings.seed, private=settings.privacy is not None)
        # A method that derives these two sets them, in its constructor or when it trains.
        self.l2 = settings.l2_or_default
        self.sigma = settings.noise_or_default
        self.scope: Scope = "one"  # what the method can promise
        self.tolerance = math.inf  # the distance from the optimum that the noise hides
        self.bound = 0.0  # the distance from the optimum that is proved
        self.passes = 0.0  # record gradients so far, in units of the whole dataset
        self.retrains = 0
        self.notices: list[str] = []  # for the operator's log; never a record's values

    @property
    def size(self) -> int:
        """What F divides the summed loss by."""
        privacy = self.settings.privacy
        return privacy.records if privacy else len(self.rows.ids) or 1

    @property
    def objective(self) -> Objective:
        """F on the current rows. It is valid until they change."""
        return Objective(self.loss, self.l2, self.rows.X, self.rows.y, self.size)

    def train(self) -> None:
        """Forget everything but the rows, and learn from them. There may be none."""
        self.lose_track()
        self.rows.sort()
        self.retrains += 1
        self._train()

    def lose_track(self) -> None:  # noqa: B027
        """Sums over the rows may no longer match them, so a method that keeps any drops them."""

    def train_throwaway(self) -> None:
        """Train another model of this kind. It shares the rows, and so must not sort them."""
        type(self)(self.settings, self.rows)._train()

    @abstractmethod
    def _train(self) -> None:
        """Build all secret state afresh from the sorted rows."""

    @abstractmethod
    def update(self, removed: Batch, added: Batch) -> None:
        """Follow a burst of changes that `rows` already shows, perhaps by calling `train`.

        A replaced id is in both batches. One of them may be empty, and so may the rows by now.
        A failure to certify is left for `secret` to raise.
        """

    def delete(self, id: RecordId) -> None:
        """Take one record out of `rows`, and follow. A method may have a faster way."""
        self.update(self.rows.remove([id]), self.rows.nothing)

    @abstractmethod
    def secret(self) -> Array:
        """The parameters, within `tolerance` of the optimum, or raise `Uncertified`."""

    def release(self) -> Array:
        """The parameters with noise. The owner asks once for each version."""
        return self.noise.add(self.secret(), self.sigma)


MethodType: TypeAlias = Callable[[Settings, Rows], Method]
