"""The two private choices. Neighbouring datasets differ by one record, added or removed.

Either may answer None, the papers' ⊥: there is too little evidence for any hypothesis. That is
one outcome of the same draw, so it is as private as the others, and spends the same budget.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from random import Random
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax

from unlearnd.learning.littlestone.hypotheses import Counts

Name = TypeVar("Name", bound=Hashable)

# With enough records, the exponential mechanism is within this error of the best rule...
_EXCESS_ERROR = 0.1
# ...except with this probability.
_FAILURE = 0.05


def draw(probabilities: ArrayLike, random: Random) -> int:
    """An index, with the given probabilities."""
    cumulative = np.cumsum(probabilities)
    return int(np.searchsorted(cumulative, random.random() * cumulative[-1], side="right"))


def record_budget(epsilon: float, delta: float, records: int) -> tuple[float, float]:
    """The budget for one record that protects any group of so many at (ε, δ).

    Step through the k records one by one: ε′ adds up to kε′, and δ′ to δ′·(1 + e^ε′ + e^2ε′ + …),
    which is δ′·(e^kε′ − 1)/(e^ε′ − 1). It is divided out in a form that cannot overflow.
    """
    each = epsilon / records
    return each, delta * math.exp(each - epsilon) * (math.expm1(-each) / math.expm1(-epsilon))


def evidence_needed(rules: int, epsilon: float) -> float:
    """How many records the best rule must get right for the exponential mechanism to answer."""
    return math.log(rules / _FAILURE) / (epsilon * _EXCESS_ERROR)


def exponential_law(correct: Counts, epsilon: float) -> NDArray[np.float64]:
    """The probability of each row, and last of ⊥, from the records that each row gets right.

    A new record raises each score by 0 or 1, and that of ⊥ by 0. As all move one way, weights
    of exp(ε·score) are ε-private without the usual halving of ε.
    """
    _require_budget(epsilon)
    scores = np.append(correct, evidence_needed(len(correct), epsilon))
    return np.asarray(softmax(epsilon * (scores - scores.max())))


def exponential_mechanism(correct: Counts, epsilon: float, random: Random) -> int | None:
    """An ε-private row with few mistakes."""
    row = draw(exponential_law(correct, epsilon), random)
    return row if row < len(correct) else None


def votes_needed(length: int, epsilon: float, delta: float) -> float:
    """B: the votes at which a candidate is as likely as ⊥."""
    _require_budget(epsilon, delta)
    return 1 + 2 / epsilon * (math.log(length) - math.log(delta))


def chunks_needed(length: int, epsilon: float, delta: float) -> int:
    """Enough chunks that a candidate on half of the lists clearly beats ⊥."""
    return math.ceil(2.4 * votes_needed(length, epsilon, delta))


def sparse_law(
    lists: Iterable[Sequence[Name]], length: int, epsilon: float, delta: float
) -> dict[Name | None, float]:
    """The probability of each listed candidate, and of ⊥.

    A record changes one list, so any candidate's votes by at most 1. On the candidates that two
    neighbours share, the laws are within e^ε. The others number at most `length` and have one
    vote each, so beside ⊥ their total probability is at most δ.
    """
    votes: Counter[Name] = Counter()
    for entries in lists:
        if len(entries) > length:
            raise ValueError(f"a list has {len(entries)} entries, and privacy allows {length}")
        votes.update(set(entries))
    # In a fixed order, so that a seeded draw does not depend on the order of past events.
    names = sorted(votes, key=repr)
    scores = np.array([*(votes[name] for name in names), votes_needed(length, epsilon, delta)])
    return dict(zip([*names, None], softmax(epsilon / 2 * scores).tolist(), strict=True))


def sparse_selection(
    lists: Iterable[Sequence[Name]], length: int, epsilon: float, delta: float, random: Random
) -> Name | None:
    """An (ε,δ)-private candidate that is on many of the lists, however many candidates exist."""
    law = sparse_law(lists, length, epsilon, delta)
    return list(law)[draw(list(law.values()), random)]


def _require_budget(epsilon: float, delta: float = 0.5) -> None:
    if not (0 < epsilon < math.inf and 0 < delta < 1):
        raise ValueError("epsilon must be above 0, and delta between 0 and 1")
