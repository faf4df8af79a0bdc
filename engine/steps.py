"""The learner's share of some events, packed up so that a thread can do it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from unlearnd.learning.learner import Learner
from unlearnd.schemas.outputs import Release


@dataclass
class Step:
    changes: dict[bytes, Any] = field(default_factory=dict)  # id -> example, or None to delete
    ops: Counter[str] = field(default_factory=Counter)  # the events behind them

    def score(self, learner: Learner[Any], release: Release) -> tuple[int, float]:
        """How many examples are new, and the release's summed error on them."""
        examples = [example for example in self.changes.values() if example is not None]
        return len(examples), learner.prediction_error(release, examples) if examples else 0.0
