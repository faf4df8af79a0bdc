"""The whole audit: five experiments on one model's config and records."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from unlearnd.learning.audit.distance import Distances, measure_distances
from unlearnd.learning.audit.epsilon import EpsilonTest, attack
from unlearnd.learning.audit.exposure import LINE_UP, Exposure, measure_exposure
from unlearnd.learning.audit.lab import CONFIDENCE, Lab
from unlearnd.learning.audit.noise import NoiseTest, check_noise
from unlearnd.learning.audit.recording import record_noise
from unlearnd.learning.audit.tradeoffs import Tradeoffs, measure_tradeoffs
from unlearnd.learning.convex import ConvexLearner
from unlearnd.learning.features import Encoder
from unlearnd.learning.methods.gradient import compressed
from unlearnd.learning.rows import Batch
from unlearnd.schemas.config import ModelConfig
from unlearnd.schemas.errors import ConfigError


@dataclass(frozen=True)
class Audit:
    """Figures about the records as a whole. It holds no record's values."""

    passed: bool  # exposure and the trade-offs inform; they promise nothing, and cannot fail
    confidence: float
    records: int
    distances: Distances
    epsilon: EpsilonTest
    noise: NoiseTest
    exposure: list[Exposure]
    tradeoffs: Tradeoffs


def require_auditable(config: ModelConfig) -> None:
    if config.method == "littlestone":
        raise ConfigError('the audit tests coefficients, and method = "littlestone" has none')
    ConvexLearner(config)


def build_lab(
    config: ModelConfig,
    records: Sequence[Mapping[str, Any]],
    clock: Callable[[], float],
    seconds: float,
    seed: int | None = None,
) -> Lab:
    """With a seed the noise is repeatable, and so the real source of noise goes untested."""
    if len(records) < LINE_UP:
        raise ConfigError(f"an audit needs at least {LINE_UP} good rows, not {len(records)}")
    encoder = Encoder(config.columns, config.label)
    X, y = encoder.stack([encoder.encode(record) for record in records])
    batch = Batch(range(len(y)), compressed(X), y.astype(np.float64))
    return Lab(config, batch, np.random.default_rng(seed), seed is not None, clock, seconds)


def run_audit(lab: Lab, announce: Callable[[str], None]) -> Audit:
    announce("Comparing with true retraining")
    distances = measure_distances(lab)
    announce("Recording the noise of releases")
    recording = record_noise(lab)
    noise = check_noise(recording)
    announce("Planting outliers, and looking for them after their deletion")
    epsilon = attack(lab, recording)
    announce("Rebuilding deleted records from older releases")
    exposure = measure_exposure(lab, recording)
    announce("Trying other settings")
    return Audit(
        passed=distances.passed and epsilon.passed and noise.passed,
        confidence=CONFIDENCE,
        records=len(lab.records.y),
        distances=distances,
        epsilon=epsilon,
        noise=noise,
        exposure=exposure,
        tradeoffs=measure_tradeoffs(lab),
    )
