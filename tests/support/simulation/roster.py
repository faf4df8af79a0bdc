"""A family whose releases list their records, so that the simulator sees what each was made of."""

from unlearnd.learning.learner import Family, Predictor, Vitals
from unlearnd.schemas.config import ModelConfig
from unlearnd.schemas.outputs import Guarantee, Release


class RosterRelease(Release, tag="release"):
    serials: tuple[int, ...] = ()


class Roster:
    def __init__(self, config, seed):
        private = config.privacy is not None
        self.guarantee = Guarantee(
            method="roster", epsilon=1, delta=0, noise=0, scope="all", private=private
        )
        self.traces = set()  # as a solver's state has, of every record since its last retraining
        self._serials = {}

    def encode(self, record):
        return record["serial"]

    def apply(self, changes):
        self._serials = {id: n for id, n in (self._serials | changes).items() if n is not None}
        self.traces.update(self._serials.values())

    def retrain(self):
        self.traces = set(self._serials.values())

    def train_throwaway(self):
        pass

    def release_fields(self):
        return {"serials": tuple(sorted(self._serials.values()))}

    def can_score(self, release):
        return False

    def vitals(self):
        return Vitals()

    def take_notices(self):
        return []


ROSTER = Family(
    methods=("roster",),
    config=ModelConfig,
    release=RosterRelease,
    learner=Roster,
    predictor=Predictor,
)
