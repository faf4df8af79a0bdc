"""Chooses the learner that a model's config asks for."""

from typing import Any

from unlearnd.learning import convex
from unlearnd.learning.learner import Learner
from unlearnd.schemas.config import Config, ModelConfig


def build_learner(config: ModelConfig, seed: int | None = None) -> Learner[Any]:
    """Raises `ConfigError` for a model past a limit. A seed voids the certificate."""
    if config.method == "littlestone":
        from unlearnd.learning.littlestone.learner import RuleLearner  # slow to import

        return RuleLearner(config, seed)
    return convex.ConvexLearner(config, seed)


def advice(config: Config) -> list[str]:
    """What an operator should know before a budget is spent. It comes from the config alone."""
    return [f"{name}: {line}" for name, model in config.models.items() for line in _advice(model)]


def _advice(config: ModelConfig) -> list[str]:
    if config.method == "littlestone":
        from unlearnd.learning.littlestone import build  # slow to import

        return build.advice(config)
    return convex.advice(config)
