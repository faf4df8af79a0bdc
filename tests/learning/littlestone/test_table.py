"""A user's rule table, as people and spreadsheets write it."""

from datetime import date

import pytest

from unlearnd.learning.littlestone.config import RuleTable
from unlearnd.learning.littlestone.predictor import predict_rule
from unlearnd.learning.littlestone.table import read_table
from unlearnd.schemas.errors import ConfigError
from unlearnd.schemas.features import Feature

PLAN = Feature(name="plan", categories=("free", "paid"))
AGE = Feature(name="age", range=(18, 100))
CLASSES = ("stay", "leave")
TABLE = "plan,free,free,paid,paid\nage,18,65,18,65\nseniors,-1,1,-1,1\nfree seniors,-1,1,-1,-1\n"


def read(text, features=(PLAN, AGE), classes=CLASSES):
    domain, matrix, names = read_table(text, features, classes)
    return [domain.example(cell) for cell in range(domain.size)], matrix.tolist(), names


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.replace(",", ";"),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", " , "),
        TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        TABLE.replace("\n", ",,\n,,,,,,\n"),
        TABLE.replace("-1", "0"),
        TABLE.replace("-1", "−1").replace(",1,", ",+1.0,"),
        TABLE.replace("-1", "stay").replace(",1,", ",leave,").replace(",1\n", ",leave\n"),
        TABLE.replace("plan,free,free", "PLAN,Free,FREE"),
        "Retention rules\n\n" + TABLE,
        "sep=;\n" + TABLE.replace(",", ";"),
        TABLE + "the same again,-1,1,-1,1\n",
    ],
)
def test_spellings_of_one_table(text):
    assert read(text) == (
        [{"plan": plan, "age": age} for plan in ("free", "paid") for age in (18, 65)],
        [[False, True, False, True], [False, True, False, False]],
        ["seniors", "free seniors"],
    )


def test_the_labels_own_classes_come_before_signs():
    assert read("rule,free,paid\na,1,0", [PLAN], classes=(1, 0))[1] == [[False, True]]
    assert read(",free,paid\na,TRUE,false", [PLAN], classes=(False, True))[1] == [[True, False]]


@pytest.mark.parametrize(("header", "feature"), [("free,paid", PLAN), ("18,65", AGE)])
def test_a_table_without_names_does_not_lose_its_first_point(header, feature):
    with pytest.raises(ConfigError, match="line 1 must be a header that starts"):
        read(f"{header}\n1,-1", [feature])


def test_headers_take_numbers_booleans_and_dates():
    features = [
        Feature(name="n", categories=(1, 2.5)),
        Feature(name="b", categories=(True, False)),
        Feature(name="d", dates=(date(2020, 1, 1), date(2030, 1, 1))),
    ]
    points, *_ = read("b,TRUE,false\nn,1.0,2.5\nd,2020-01-01,2024-06-30\na,1,-1", features)
    assert points == [
        {"b": True, "n": 1, "d": date(2020, 1, 1)},
        {"b": False, "n": 2.5, "d": date(2024, 6, 30)},
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a header row for each feature"),
        (TABLE.replace("age", "years"), "line 2 must be a header that starts 'age'"),
        (TABLE.replace("paid", "gold"), "line 1: 'gold' is not a category of 'plan'"),
        (TABLE.replace("65", "old"), "line 2: .* not 'old'"),
        (TABLE.replace("65", "nan"), "line 2: .* not 'nan'"),
        (TABLE.replace("65", "18"), "columns 2 and 3 .* the same point"),
        (TABLE.replace(",65\n", "\n"), "line 2 has 3 values for 4 points"),
        (TABLE + "short,1,1", "line 5 has 2 entries for 4 points"),
        (TABLE + "gap,1,,1,1", "line 5: cannot read ''"),
        (TABLE + "three ways,1,0,1,1", "line 5: cannot read '0'"),
        (TABLE + ",1,1,1,1", "line 5 needs a name"),
        (TABLE + "x" * 5_000_000, "line 5 is not CSV"),
        ("plan" + ",free" * 5000 + "\nage,1\na,1", "5,000 points, and the limit is 4,096"),
        ("," * 2**25, "limit is 16,777,216"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_table_names_the_place_and_the_cause(text, message):
    with pytest.raises(ConfigError, match=message):
        read(text)


@pytest.mark.parametrize("learner", ["exponential", "lists"])
def test_the_chosen_rule_keeps_its_name(model, learner):
    features = {"plan": {"categories": PLAN.categories}, "age": {"range": AGE.range}}
    records = [
        {"plan": plan, "age": age, "y": int(plan == "free" and age >= 65)}
        for plan in PLAN.categories
        for age in (5, 64.9, 65, 200)
    ]
    table = RuleTable(table="rules.csv", text=TABLE)
    release = model(features, hypotheses=table, learner=learner).apply(records * 100).release()
    assert release.rule.text == "'free seniors': y is 1 if plan is 'free' and age >= 65, else 0"
    assert predict_rule(release, [*records, {"age": 70}]) == [*(r["y"] for r in records), 0]
