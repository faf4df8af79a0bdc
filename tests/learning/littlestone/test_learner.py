"""The learner as the engine uses it."""

from collections import Counter
from datetime import date
from random import Random

import msgspec
import numpy as np
import pytest

from support import adult
from unlearnd.client.config_file import parse_config
from unlearnd.learning.learner import Uncertified
from unlearnd.learning.littlestone.config import RuleTable
from unlearnd.learning.littlestone.learner import RuleLearner
from unlearnd.learning.littlestone.predictor import RulePredictor, predict_rule
from unlearnd.schemas.errors import ConfigError, RecordError
from unlearnd.schemas.features import Label

X = {"x": {"range": (0, 16)}}
COLOUR = {"colour": {"categories": ("red", "green", "blue")}}
TABLE = RuleTable(table="t.csv", text="x,0,8,0,8\ncolour,red,red,blue,blue\na,1,1,0,0\nb,0,1,0,1")
MIXED = X | COLOUR | {"day": {"dates": (date(2020, 1, 1), date(2020, 1, 9))}}
CLASSES = {
    "thresholds": (X, "thresholds"),
    "intervals": (X, "intervals"),
    "points": (X, "points"),
    "ordered categories": (COLOUR, "intervals"),
    "log scale": ({"x": {"range": (-3, 20), "scale": "log"}}, "intervals"),
    "knots": ({"x": {"knots": (0, 0.25, 0.5, 9)}}, "intervals"),
    "stumps": (MIXED, "stumps"),
    "stumps past the grid": (MIXED | dict.fromkeys("abcd", X["x"]), "stumps"),
    "table": (X | COLOUR, TABLE),
}
each_class = pytest.mark.parametrize(("features", "kind"), CLASSES.values(), ids=CLASSES)
each_learner = pytest.mark.parametrize("learner", ["exponential", "lists"])


def random_record(random):
    x = random.choice([None, random.randint(-2, 18), random.uniform(0, 16), random.random()])
    return {
        "x": x,
        "colour": random.choice(["red", "green", "blue", "unlisted", None]),
        "day": random.choice([None, f"2020-01-{random.randint(1, 12):02}T13:00"]),
        "y": int((x or 0) >= 8) ^ (random.random() < 0.1),
    }


def attempts(learner, count=5):
    found = []
    for _ in range(count):
        try:
            found.append(learner.release())
        except Uncertified as reason:
            found.append(str(reason))
    return found


@each_learner
@each_class
def test_any_history_ends_in_the_state_of_a_fresh_load(model, features, kind, learner):
    random, records = Random(1), {}
    settings = {"hypotheses": kind, "learner": learner, "bins": 8, "epsilon": 4}
    lived = model(features, **settings)
    for _ in range(30):
        changes = {
            random.randrange(200): random_record(random) if random.random() < 0.6 else None
            for _ in range(random.randrange(40))
        }
        records |= changes
        attempts(lived.apply(changes).learner, 1)  # which fills the cache of lists
    remaining = {name: each for name, each in sorted(records.items()) if each}
    fresh = model(features, **settings).apply(remaining).learner
    lived.learner._random.seed(0)
    assert attempts(lived.learner) == attempts(fresh)
    state = ("_examples", "_chunks", "_lists")
    assert all(getattr(lived.learner, part) == getattr(fresh, part) for part in state)
    lived.learner.retrain()
    assert attempts(lived.learner) == attempts(fresh)
    assert all(getattr(lived.learner, part) == getattr(fresh, part) for part in state)
    lived.apply(dict.fromkeys(records))
    assert not any(getattr(lived.learner, part) for part in state)


def test_a_deleted_string_leaves_no_trace(model):
    strings = model({"s": {"text": 8}}, hypotheses="points", learner="lists")
    attempts(strings.apply([{"s": "secret", "y": 1}, {"s": "kept", "y": 1}]).learner)
    strings.apply({0: None})
    assert "kept" in repr(vars(strings.learner))
    assert "secret" not in repr(vars(strings.learner))


@each_class
def test_every_published_rule_predicts_what_the_learner_counted(model, features, kind):
    random, rules = Random(2), model(features, hypotheses=kind, bins=8)
    records = [random_record(random) for _ in range(300)]
    examples = list(map(rules.learner.encode, records))
    rules.apply(records)
    mistakes = rules.learner._class.mistakes(Counter(examples))
    texts = set()
    for row, expected in enumerate(mistakes.tolist()):
        release = rules.release(rules.learner._class.rule(row, random))
        predictions = predict_rule(release, records)
        assert sum(p != each["y"] for p, each in zip(predictions, records, strict=True)) == expected
        assert rules.learner.prediction_error(release, examples) == expected
        assert rules.learner.excess_loss(release) == pytest.approx((expected - min(mistakes)) / 300)
        texts.add(release.rule.text)
    assert len(texts) == len(mistakes)


@each_learner
@pytest.mark.parametrize(
    ("kind", "truth", "text"),
    [
        ("thresholds", lambda x: x >= 5, "y is 1 if x >= 5, else 0"),
        ("intervals", lambda x: 3 <= x < 9, "y is 1 if 3 <= x < 9, else 0"),
        ("points", lambda x: x == 0, "y is 1 if x < 1, else 0"),
        ("stumps", lambda x: x < 12, "y is 0 if x >= 12, else 1"),
    ],
)
def test_the_true_rule_is_found_and_readable(model, learner, kind, truth, text):
    records = [{"x": i % 16, "y": int(truth(i % 16))} for i in range(3000)]
    rules = model(X, hypotheses=kind, learner=learner, bins=16).apply(records)
    assert rules.release().rule.text == text


@pytest.mark.parametrize(("records", "target"), [(1000, 0.004), (3000, 0.001)])
def test_lists_meet_their_error_target_on_thresholds(model, records, target):
    rng, errors, grid = np.random.default_rng(records), [], [{"x": x} for x in range(256)]
    for seed in range(12):
        cut = rng.integers(256)
        rules = model(
            {"x": {"range": (0, 256)}}, hypotheses="thresholds", learner="lists", seed=seed
        )
        rules.apply(
            [{"x": x, "y": int(x >= cut)} for x in rng.integers(256, size=records).tolist()]
        )
        errors.append(np.mean(predict_rule(rules.release(), grid) != (np.arange(256) >= cut)))
    assert np.mean(errors) <= target


def test_an_improper_winner_becomes_a_member_of_the_class(model):
    rules = model(X, hypotheses="points", learner="lists", bins=16)
    rules.apply([{"x": 0, "y": 0}] * 1000)
    for _ in range(5):
        assert sum(predict_rule(rules.release(), [{"x": x} for x in range(16)])) == 1


def test_lists_find_one_string_among_all_strings(model):
    records = [
        {"s": f"rare {i}" if i % 20 else "é\x1b[2J", "y": int(i % 20 == 0)} for i in range(2000)
    ]
    strings = model({"s": {"text": 8}}, hypotheses="points", learner="lists").apply(records)
    release = strings.release()
    assert release.rule.text == r"y is 1 if s is 'é\x1b[2J', else 0"
    assert predict_rule(release, [{"s": "e\u0301\x1b[2J"}, {"s": "other"}, {}]) == [1, 0, 0]
    assert strings.learner.excess_loss(release) == 0
    strings.apply([{"s": f"rare {i}", "y": i % 2} for i in range(20_000)])
    assert strings.release().rule.text == "y is always 0"
    with pytest.raises(RecordError, match="at most 1,000 characters"):
        strings.learner.encode({"s": "x" * 1001, "y": 0})


@each_learner
def test_adult_gives_a_rule_that_scores_80_percent(model, learner):
    config = parse_config(adult.section()).models["income"]
    features = {name: msgspec.structs.asdict(each) for name, each in config.features.items()}
    release = model(features, label=config.label, learner=learner).apply(adult.records()).release()
    test = adult.records("test")
    assert release.rule.cases[0][0].feature == "capital-gain"
    assert np.mean(np.array(predict_rule(release, test)) == [r["income"] for r in test]) >= 0.8


@pytest.mark.parametrize(("learner", "needed"), [("exponential", "130"), ("lists", "9,600")])
def test_too_few_records_give_one_reason_whatever_their_number(model, learner, needed):
    rules = model(X, learner=learner)
    reasons = set()
    for size in (0, 1, 20):
        reasons.update(attempts(rules.apply([{"x": 1, "y": 1}] * size).learner))
    (reason,) = reasons
    assert reason.startswith("too_few_records: ")
    assert f"roughly {needed} are needed" in reason


def test_the_records_said_to_be_needed_suffice_even_for_random_labels(model):
    random = Random(0)
    records = [{"x": random.uniform(0, 16), "y": random.randrange(2)} for _ in range(130)]
    answers = attempts(model(X).apply(records).learner, 100)
    assert sum(isinstance(answer, str) for answer in answers) <= 5


def test_only_unseeded_releases_are_certified_and_they_use_fresh_randomness(model):
    seeded = model(X)
    secure = RuleLearner(seeded.config)
    assert (seeded.learner.guarantee.certified, secure.guarantee.certified) == (False, True)
    secure.apply({bytes([i]) * 16: secure.encode({"x": 0, "y": 0}) for i in range(200)})
    assert len(set(attempts(secure, 50))) > 5


@pytest.mark.parametrize(
    ("features", "settings", "message"),
    [
        (X, {"bins": 10**12}, "limit of 4,096"),
        (X, {"hypotheses": "intervals", "bins": 4096}, "limit is 16,777,216"),
        (X, {"bins": 4096}, "limit is 16,777,216"),
        ({"c": {"categories": tuple(range(50_000))}}, {}, "up to 'c'.*limit is 16,777,216"),
        ({"c": {"categories": tuple(f"{i:999}" for i in range(600))}}, {}, "bytes"),
        (MIXED, {"hypotheses": "thresholds"}, "takes one feature, not 3"),
        ({"v": {"vector": 3}}, {}, "cannot test the feature 'v'"),
        ({"c": {"categories": ()}}, {}, "at least one category"),
        ({"s": {"text": 8}}, {"hypotheses": "points"}, 'learner = "lists"'),
        (X, {"label": Label(column="y", classes=(0, 1, 2))}, "two classes"),
        (X, {"label": Label(column="y", range=(0, 1))}, "two classes"),
        (X, {"epsilon": 1e-320}, "too little"),
        (X, {"per_subject": 10**12}, "cut releases or per_subject"),
        (X, {"per_subject": 10, "epsilon": 1e4, "learner": "lists"}, "lower epsilon"),
    ],
)
def test_an_impossible_model_is_refused_at_start(model, features, settings, message):
    with pytest.raises(ConfigError, match=message):
        model(features, **settings)


@pytest.mark.parametrize("ends", [(0, 1e-310), (-8e307, 8e307), (1e16, 1e16 + 4), (-1, 1)])
@pytest.mark.parametrize("bins", [1, 10])
def test_extreme_ranges_still_separate_their_ends(model, ends, bins):
    rules = model({"x": {"range": ends}}, bins=bins)
    records = [{"x": end, "y": y} for y, end in enumerate(ends)]
    predictions = predict_rule(rules.apply(records * 200).release(), records)
    assert len(set(predictions)) == min(bins, 2)


@pytest.mark.parametrize(
    "record",
    [{"x": "secret", "y": 1}, {"x": float("nan"), "y": 1}, {"x": 1, "y": "secret"}, {}, []],
)
def test_a_bad_record_is_refused_without_its_value(model, record):
    with pytest.raises(RecordError) as error:
        model(X).learner.encode(record)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("classes", [("none", 1), (False, 2), (0, 0.5)])
def test_predictions_keep_their_types_where_the_classes_have_several(model, classes):
    rules = model(X, hypotheses="thresholds", label=Label(column="y", classes=classes))
    rules.apply([{"x": x % 16, "y": classes[x % 16 >= 8]} for x in range(1000)])
    predicted = RulePredictor(rules.release()).predict([{"x": 0}, {"x": 15}])
    assert repr(predicted.tolist()) == repr(list(classes))
