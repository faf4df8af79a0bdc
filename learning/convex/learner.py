"""A convex model as the engine sees it: records in, coefficients out."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from unlearnd.learning.convex.budget import calibrate, l2_advice
from unlearnd.learning.convex.certificate import RowLimits, Span
from unlearnd.learning.convex.config import ConvexConfig
from unlearnd.learning.convex.expansion import Expansion
from unlearnd.learning.convex.in_turns import in_order, slices
from unlearnd.learning.convex.losses import Loss, build_loss
from unlearnd.learning.convex.method import Settings
from unlearnd.learning.convex.model import ConvexModel
from unlearnd.learning.convex.rows import Batch, PackedRows
from unlearnd.learning.convex.solvers import Solver
from unlearnd.learning.encoding.encoder import Encoder
from unlearnd.learning.encoding.examples import Example
from unlearnd.learning.learner import Vitals
from unlearnd.learning.scores import summed_error
from unlearnd.schemas.outputs import Coefficients, Guarantee, Release


class ConvexLearner:
    """The `Learner` of the convex family."""

    def __init__(self, config: ConvexConfig, seed: int | None = None) -> None:
        self._config = config
        self._had_one_class = False
        self._encoder = encoder = encoder_of(config)
        settings = _settings(config, encoder, seed)
        nonzeros = 1 + sum(block.most_entries for block in encoder.blocks)  # with the intercept
        self.model = ConvexModel(
            config.method, settings, encoder.width, encoder.sparse, nonzeros, bool(config.crosses)
        )
        self._stacks_sparse = isinstance(self.model.rows, PackedRows)

    @property
    def guarantee(self) -> Guarantee:
        config, method = self._config, self.model.method
        return Guarantee(
            method=config.method,
            epsilon=config.epsilon,
            delta=config.delta,
            noise=method.sigma,
            scope=method.scope,
            private=config.privacy is not None,
            certified=method.settings.seed is None,
            privacy=config.privacy,
        )

    def encode(self, record: Mapping[str, Any]) -> Example:
        return self._encoder.encode(record)

    def encode_columns(self, columns: Mapping[str, Sequence[Any]]) -> list[Example] | None:
        return self._encoder.encode_columns(columns)

    def apply(self, changes: Mapping[bytes, Example | None]) -> None:
        ids = [id for id, example in changes.items() if example is not None]
        if not ids:
            self.model.change(changes, self.model.rows.nothing)
        elif self.model.rows:
            self.model.change(changes, self._batch(ids, changes))
        else:  # as after a restart. In order and in slices, the rows are never copied all at once.
            self.model.rows.make_room(len(ids))
            self.model.fill(self._batch(some, changes) for some in slices(in_order(ids)))

    def retrain(self) -> None:
        self.model.retrain()

    def train_throwaway(self) -> None:
        self.model.method.train_throwaway()

    def release_fields(self) -> dict[str, Any]:
        keys = {key: getattr(self._config, key) for key in ("loss", "crosses", "threshold")}
        return keys | {"coefficients": self.release()}

    def release(self) -> Coefficients:
        self._notice_one_class()
        coefficients: Coefficients = self.model.release().tolist()
        return coefficients

    def can_score(self, release: Release) -> bool:
        return (release.loss, release.crosses) == (self._config.loss, self._config.crosses)

    def excess_loss(self, release: Release) -> float:
        method = self.model.method
        objective = method.objective
        published = Expansion(objective, np.array(release.coefficients, np.float64))
        # Noise alone costs at least about λσ²/2, and stopping here errs by a 10,000th of that.
        optimum = Solver().minimize(objective, published, method.sigma / 100)
        return max(published.value - optimum.value, 0.0)

    def prediction_error(self, release: Release, examples: Sequence[Example]) -> float:
        X, y = self._encoder.stack(examples, self._stacks_sparse)
        return summed_error(release, X @ np.array(release.coefficients, np.float64).T, y)

    def vitals(self) -> Vitals:
        method = self.model.method
        return Vitals(method.bound, method.tolerance, int(method.passes), method.retrains)

    def take_notices(self) -> list[str]:
        notices, self.model.method.notices = self.model.method.notices, []
        return notices

    def _batch(self, ids: Sequence[bytes], changes: Mapping[bytes, Any]) -> Batch:
        X, y = self._encoder.stack([changes[id] for id in ids], self._stacks_sparse)
        return Batch(ids, X, y.astype(np.float64))

    def _notice_one_class(self) -> None:
        y = self.model.rows.y
        # The first few labels nearly always settle it, and spare a pass over the rest.
        alike = len(set(y[:16].tolist())) == 1 and bool((y == y[0]).all())
        if alike and not self._had_one_class and self._config.label.classes:
            self.model.method.notices.append(
                "all records have the same class, so the model cannot tell classes apart yet"
            )
        self._had_one_class = alike


def encoder_of(config: ConvexConfig) -> Encoder:
    return Encoder(config.columns, config.label, config.crosses)


def advice(config: ConvexConfig) -> list[str]:
    return l2_advice(config, loss_of(config).lipschitz()) if config.privacy else []


def loss_of(config: ConvexConfig) -> Loss:
    return build_loss(str(config.loss), len(config.label.classes or ()), config.huber_width)


def _settings(config: ConvexConfig, encoder: Encoder, seed: int | None) -> Settings:
    loss = loss_of(config)
    privacy = calibrate(config, loss.lipschitz()) if config.privacy else None
    return Settings(
        loss=loss,
        l2=privacy.l2 if privacy else config.l2,
        noise=privacy.sigma if privacy else config.noise,
        epsilon=config.epsilon,
        delta=config.delta,
        scope=config.scope,
        iterations=config.iterations,
        radius=config.radius,
        seed=seed,
        privacy=privacy,
        parts=config.parts,
        row_limits=_row_limits(encoder),
    )


def _row_limits(encoder: Encoder) -> RowLimits:
    spans = [Span(block.slice, block.scale, block.order) for block in encoder.blocks]
    intercept = Span(slice(encoder.width - 1, encoder.width), encoder.scale, order=1)
    return RowLimits([*spans, intercept])
