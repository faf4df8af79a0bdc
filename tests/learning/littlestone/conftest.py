import hashlib

import msgspec
import pytest

from unlearnd.learning.littlestone.config import RuleConfig
from unlearnd.learning.littlestone.learner import RuleLearner
from unlearnd.schemas.config import Privacy
from unlearnd.schemas.features import Feature, Label
from unlearnd.schemas.outputs import FORMAT, Release, decode_output


class Model:
    """A rule learner with the label "y", fed records by readable ids."""

    def __init__(
        self, features, *, epsilon=1.0, delta=1e-6, releases=1, per_subject=None, seed=0, **settings
    ):
        settings.setdefault("label", Label(column="y", classes=(0, 1)))
        self.config = RuleConfig(
            method="littlestone",
            features={name: Feature(**keys) for name, keys in features.items()},
            privacy=Privacy(
                epsilon=epsilon, delta=delta, releases=releases, per_subject=per_subject
            ),
            **settings,
        )
        self.learner = RuleLearner(self.config, seed)

    def apply(self, records):
        """Takes a list, or a dict from id to a record or None."""
        pairs = records.items() if isinstance(records, dict) else enumerate(records)
        self.learner.apply(
            {
                hashlib.sha256(str(name).encode()).digest()[:16]: each and self.learner.encode(each)
                for name, each in pairs
            }
        )
        return self

    def release(self, rule=None):
        """As a consumer reads it."""
        release = Release(
            format=FORMAT,
            model="m",
            version=1,
            records=None,
            label=self.config.label,
            features=self.config.columns,
            guarantee=self.learner.guarantee,
            rule=rule or self.learner.release(),
        )
        return decode_output(msgspec.json.encode(release))


@pytest.fixture
def model():
    return Model
