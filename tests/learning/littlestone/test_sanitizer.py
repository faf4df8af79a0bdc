from random import Random

import numpy as np
import pytest

from unlearnd.learning.littlestone.hypotheses import stumps, thresholds
from unlearnd.learning.littlestone.sanitizer import (
    apportion,
    sanitize_by_game,
    sanitize_by_histogram,
)

BLOCKS = [thresholds(256)]
LINE = np.arange(256)
HUMPS = np.exp(-((LINE - 60) ** 2) / 450) + np.exp(-((LINE - 180) ** 2) / 1250) / 2
SANITIZERS = {
    "histogram": sanitize_by_histogram,
    "game": lambda counts, epsilon, random: sanitize_by_game(BLOCKS, counts, epsilon, random),
}


@pytest.mark.parametrize(
    ("kind", "records", "target"),
    [
        ("histogram", 1000, 0.06),
        ("histogram", 10_000, 0.0056),
        ("game", 1000, 0.27),
        ("game", 10_000, 0.044),
    ],
)
def test_every_threshold_is_answered_within_the_target(kind, records, target):
    rng, random, errors = np.random.default_rng(0), Random(0), []
    for counts in rng.multinomial(records, HUMPS / HUMPS.sum(), size=10):
        truth = [2 * counts[cut:].sum() / records - 1 for cut in LINE]
        errors.append(np.abs(SANITIZERS[kind]([counts], 1, random).means(BLOCKS) - truth).max())
    assert np.mean(errors) <= target


@pytest.mark.parametrize("kind", SANITIZERS)
@pytest.mark.parametrize("epsilon", [0.001, 1000])
def test_no_records_still_give_synthetic_ones(kind, epsilon):
    synopsis = SANITIZERS[kind]([np.zeros(256, int)], epsilon, Random(0))
    (shares,) = synopsis.shares
    assert synopsis.size >= 1
    assert len(apportion(shares, 50, Random(0))) == 50
    assert shares.sum() == pytest.approx(1)


@pytest.mark.parametrize("rows", [0, 1, 1000])
def test_apportioned_records_follow_the_shares_to_within_one(rows):
    shares = HUMPS / HUMPS.sum()
    counts = np.bincount(apportion(shares, rows, Random(0)), minlength=256)
    assert counts.sum() == rows
    assert np.abs(np.cumsum(counts - shares * rows)).max() < 1


def test_the_histogram_stays_unbiased_on_a_mostly_empty_grid():
    blocks, rng, random = [stumps(4, 8)], np.random.default_rng(0), Random(0)
    ball = np.exp(-((np.indices((8,) * 4).reshape(4, -1).T - (2, 3, 4, 5)) ** 2).sum(axis=1) / 8)
    errors = [
        sanitize_by_histogram([counts], 1, random).means(blocks) - (blocks[0] @ counts / 5000 - 1)
        for counts in rng.multinomial(10_000, ball / ball.sum(), size=10)
    ]
    assert np.abs(errors).max(axis=1).mean() <= 0.027
