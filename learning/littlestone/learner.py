"""A private rule as a model that forgets exactly.

The state is a count of each (point, label) in each chunk, and an id's chunk depends on its keyed
hash alone. So the state is a function of the current records, whatever the history.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from random import Random, SystemRandom
from typing import Any

from unlearnd.learning.encoding.values import Labels
from unlearnd.learning.learner import Uncertified, Vitals
from unlearnd.learning.littlestone.build import build_class
from unlearnd.learning.littlestone.classes import Example, FiniteClass, Tally
from unlearnd.learning.littlestone.config import RuleConfig
from unlearnd.learning.littlestone.predictor import predict_rule
from unlearnd.learning.littlestone.selection import (
    chunks_needed,
    evidence_needed,
    exponential_mechanism,
    record_budget,
    sparse_selection,
)
from unlearnd.schemas.config import Privacy
from unlearnd.schemas.errors import ConfigError, RecordError
from unlearnd.schemas.outputs import Guarantee, Release
from unlearnd.schemas.rules import Rule

# Chunks of about this size agree on the best stump of the Adult data. Three records can do when
# some rule is always right.
_NOISY_CHUNK, _CLEAN_CHUNK = 100, 3


class RuleLearner:
    """The `Learner` of `method = "littlestone"`. A seed voids the guarantee."""

    def __init__(self, config: RuleConfig, seed: int | None = None) -> None:
        if (privacy := config.privacy) is None or len(config.label.classes or ()) != 2:
            raise ConfigError('method = "littlestone" needs privacy, and a label with two classes')
        self._epsilon, self._delta = _release_budget(privacy, uses_delta=config.learner == "lists")
        self._per_subject = privacy.per_subject or 1
        self._class = build_class(config)
        self._all_rules: FiniteClass | None = None  # what the exponential mechanism draws from
        self._chunk_count = 1
        if config.learner == "lists":
            self._chunk_count = chunks_needed(self._class.list_length, self._epsilon, self._delta)
        elif isinstance(self._class, FiniteClass):
            self._all_rules = self._class
        else:
            raise ConfigError(
                'points on a text feature are too many to list: use learner = "lists"'
            )
        self._label = config.label
        self._labels = Labels(config.label)
        self._random = SystemRandom() if seed is None else Random(seed)
        # Unlearning is exact, so its own ε and δ are 0. `privacy` holds those of the releases.
        self.guarantee = Guarantee(
            method="littlestone",
            epsilon=0.0,
            delta=0.0,
            noise=0.0,
            scope="all",
            private=True,
            certified=seed is None,
            privacy=privacy,
        )
        self._examples: dict[bytes, Example] = {}
        self._chunks: defaultdict[int, Counter[Example]] = defaultdict(Counter)
        self._lists: dict[int, Sequence[Any]] = {}
        self._retrains = 0

    def encode(self, record: Mapping[str, Any]) -> Example:
        if not isinstance(record, Mapping):
            raise RecordError("record", "must be an object")
        return self._class.locate(record), int(self._labels.read(record.get(self._label.column)))

    def apply(self, changes: Mapping[bytes, Example | None]) -> None:
        for key, example in changes.items():
            chunk = int.from_bytes(key) % self._chunk_count
            counts = self._chunks[chunk]
            if (old := self._examples.pop(key, None)) is not None:
                counts[old] -= 1
                if not counts[old]:
                    del counts[old]
            if example is not None:
                self._examples[key] = example
                counts[example] += 1
            if not counts:
                del self._chunks[chunk]
            self._lists.pop(chunk, None)

    def retrain(self) -> None:
        """The counts are already exact. This also drops the order in which they were made."""
        examples, self._examples = self._examples, {}
        self._chunks, self._lists = defaultdict(Counter), {}
        self.apply(dict(sorted(examples.items())))
        self._retrains += 1

    def train_throwaway(self) -> None:
        copy(self).retrain()

    def release_fields(self) -> dict[str, Any]:
        return {"rule": self.release()}

    def can_score(self, release: Release) -> bool:
        return release.rule is not None

    def release(self) -> Rule:
        if self._all_rules is not None:
            return self._all_rules.rule(self._draw_row(self._all_rules), self._random)
        return self._class.rule(self._select_from_lists(), self._random)

    def excess_loss(self, release: Release) -> float:
        """The release's share of mistakes, minus that of the best rule in the class."""
        tally = Counter(self._examples.values())
        excess = self._mistakes(release, tally) - self._class.fewest_mistakes(tally)
        return excess / max(len(self._examples), 1)

    def prediction_error(self, release: Release, examples: Sequence[Example]) -> float:
        return self._mistakes(release, Counter(examples))

    def vitals(self) -> Vitals:
        return Vitals(full_passes=self._retrains, retrains=self._retrains)

    def take_notices(self) -> list[str]:
        return []

    def _draw_row(self, rules: FiniteClass) -> int:
        correct = len(self._examples) - rules.mistakes(self._chunks.get(0, {}))
        row = exponential_mechanism(correct, self._epsilon, self._random)
        if row is None:
            # With this many, even a rule that is right half of the time has the evidence.
            needed = 2 * evidence_needed(len(correct), self._epsilon)
            raise self._too_few("no rule has enough support", needed)
        return row

    def _select_from_lists(self) -> Any:
        for chunk in self._chunks.keys() - self._lists.keys():
            self._lists[chunk] = self._class.shortlist(self._chunks[chunk])
        candidate = sparse_selection(
            self._lists.values(), self._class.list_length, self._epsilon, self._delta, self._random
        )
        if candidate is None:
            clean = _roughly(_CLEAN_CHUNK * self._chunk_count)
            raise self._too_few(
                "the chunks of the records agree on no rule",
                _NOISY_CHUNK * self._chunk_count,
                f" (from {clean} if a rule is always right, more if several are nearly as good)",
            )
        return candidate

    def _too_few(self, cause: str, needed: float, aside: str = "") -> Uncertified:
        """The reason is published, so its figures come from the config alone."""
        whose = " for each of a person's records" if self._per_subject > 1 else ""
        return Uncertified(
            f"too_few_records: {cause} at epsilon = {self._epsilon:.3g} a release{whose}; "
            f"roughly {_roughly(needed)} are needed{aside}"
        )

    def _mistakes(self, release: Release, tally: Tally) -> int:
        classes = self._label.classes or ()
        predictions = predict_rule(release, (self._class.example(point) for point, _ in tally))
        outcomes = zip(predictions, tally.items(), strict=True)
        return sum(count for guess, ((_, label), count) in outcomes if guess != classes[label])


def _release_budget(privacy: Privacy, uses_delta: bool) -> tuple[float, float]:
    """The ε and δ that one release may spend on one record."""
    group = privacy.per_subject or 1
    epsilon, delta = privacy.epsilon / privacy.releases, privacy.delta / privacy.releases
    if epsilon / group < 1e-9 or delta < 1e-300:
        cut = "releases or per_subject" if group > 1 else "releases"
        raise ConfigError(f"privacy leaves each release too little; raise it or cut {cut}")
    epsilon, delta = record_budget(epsilon, delta, group)
    if uses_delta and delta < 1e-300:
        raise ConfigError(
            'with per_subject, learner = "lists" shrinks delta by about e^epsilon, which leaves '
            "too little of it; lower epsilon or raise delta"
        )
    return epsilon, delta


def _roughly(number: float) -> str:
    return f"{max(1, float(f'{number:.2g}')):,.0f}"
