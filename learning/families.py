"""Chooses the learner that a model's config asks for."""

from typing import Any

from unlearnd.learning.convex import ConvexLearner
from unlearnd.learning.learner import Learner
from unlearnd.schemas.config import ModelConfig


def build_learner(config: ModelConfig, seed: int | None = None) -> Learner[Any]:
    """Raises `ConfigError` for a model past a limit. A seed voids the certificate."""
    if config.method == "littlestone":
        from unlearnd.learning.littlestone.learner import RuleLearner  # slow to import

        return RuleLearner(config, seed)
    return ConvexLearner(config, seed)
