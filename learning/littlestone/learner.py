"""A private rule as a model that forgets exactly."""

from unlearnd.schemas.config import ModelConfig


class RuleLearner:
    def __init__(self, config: ModelConfig, seed: int | None = None) -> None:
        self._config = config
        self._seed = seed
