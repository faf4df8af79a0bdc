import csv
import io

import numpy as np
import pandas
import pytest
from click.testing import CliRunner

from support import adult
from unlearnd.cli.main import main
from unlearnd.learning.littlestone import sanitizer

CONFIG = """
[models.churn]
loss = "logistic"
label = { column = "left", classes = [false, true] }
[models.churn.features]
age = { knots = [18, 40, 65] }
plan = { categories = ["free", "=paid"] }
joined = { dates = ["2020-01-01", "2020-01-03"] }
"""
PEOPLE = (
    "name,age,plan,joined,left\n"
    + "Ann,23,free,2020-01-02,true\n" * 30
    + "Bob,77,=paid,2019-05-05,false\n" * 60
    + "Cy,,gold,,false\n" * 10
)
EXACT = ("--epsilon", "1000")


def per_subject(limit, top="", subject='subject = "name"'):
    budget = f"privacy = {{ epsilon = 1, delta = 1e-6, releases = 1, per_subject = {limit} }}"
    return top + CONFIG.replace('loss = "logistic"', f'loss = "logistic"\n{subject}\n{budget}')


@pytest.fixture
def sanitize(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, data=PEOPLE, config=CONFIG, model="churn"):
        (tmp_path / "unlearnd.toml").write_text(config)
        (tmp_path / "data.csv").write_text(data)
        return CliRunner().invoke(main, ["sanitize", model, "data.csv", *arguments])

    return run


def rows(result):
    assert result.exit_code == 0, result.output
    return list(csv.reader(io.StringIO(result.stdout)))


def test_only_declared_columns_and_cell_values_come_out(sanitize):
    result = sanitize(*EXACT)
    header, *body = rows(result)
    assert header == ["age", "plan", "joined", "left"]
    assert body.count(["18", "free", "2020-01-02", "true"]) == 30
    columns = [sorted(column) for column in zip(*(r for r in body if r[3] == "false"), strict=True)]
    # The formula is quoted for spreadsheets, and an unlisted category counts as missing.
    assert columns[:3] == [[""] * 10 + [value] * 60 for value in ("65", "'=paid", "2020-01-01")]
    assert "Wrote 100 synthetic rows, private at epsilon = 1000" in result.stderr


def test_runs_differ_and_hide_the_true_size(sanitize):
    assert len({len(rows(sanitize("--epsilon", "0.05"))) for _ in range(8)}) > 1


@pytest.mark.parametrize("kind", ["histogram", "game"])
def test_a_file_with_no_label_gives_the_rows_asked_for(sanitize, kind):
    data = "\n".join(line.rpartition(",")[0] for line in PEOPLE.splitlines())
    header, *body = rows(sanitize("--no-label", "--rows", "7", "--sanitizer", kind, data=data))
    assert (header, len(body)) == (["age", "plan", "joined"], 7)


def test_a_rule_table_is_read_beside_the_config(sanitize, tmp_path):
    (tmp_path / "rules.csv").write_text("plan,free\nage,0\njoined,2020-01-01\nfree,true\n")
    config = CONFIG.replace(
        'loss = "logistic"', 'loss = "logistic"\nhypotheses.table = "rules.csv"'
    )
    body = rows(sanitize(*EXACT, config=config))[1:]
    assert sorted(body) == [["", "", "", "false"]] * 70 + [["0", "free", "2020-01-01", "true"]] * 30


def test_bad_rows_are_listed_without_their_values(sanitize):
    result = sanitize(*EXACT, data=PEOPLE + "Di,secret,free,,true\n")
    assert len(rows(result)) == 101
    assert "line 102: 'age'" in result.stderr
    assert "secret" not in result.output


@pytest.mark.parametrize(
    ("arguments", "given", "message"),
    [
        ((), {"model": "chum"}, "no model 'chum', only churn"),
        ((), {"data": PEOPLE.replace("age", "aeg")}, "no column 'age'"),
        ((), {"data": "age,plan,joined,left\n1,free,,maybe\n"}, "no row of data.csv"),
        ((), {"config": CONFIG + "note = { text = 8 }"}, "cannot test the feature 'note'"),
        ((), {"config": per_subject(2, subject="")}, 'subject = "COLUMN"'),
        ((), {"config": per_subject(2000)}, "divided by privacy.per_subject"),
        (("--epsilon", "nan"), {}, "must be a number"),
        (("--epsilon", "0"), {}, "not in the range"),
    ],
)
def test_a_refusal_names_its_cause_and_prints_no_data(sanitize, arguments, given, message):
    result = sanitize(*arguments, **given)
    assert result.exit_code
    assert message in result.stderr
    assert not result.stdout


def test_the_message_says_that_rows_are_protected_and_not_people(sanitize):
    assert "for each row: a person with k rows has k times that" in sanitize().stderr


@pytest.mark.parametrize(("top", "kept"), [("", 7), ("ignore_case = true", 6)])
def test_per_subject_limits_a_persons_rows_and_divides_epsilon(sanitize, monkeypatch, top, kept):
    spent = []
    monkeypatch.setattr(sanitizer, "laplace", lambda epsilon, random: spent.append(epsilon) or 0)
    data = PEOPLE + "ANN,23,free,,true\n,23,free,,true\n"
    result = sanitize("--epsilon", "6", data=data, config=per_subject(2, top))
    assert len(rows(result)[1:]) == kept
    assert set(spent) == {6 / 2 / 3}  # for each of two rows and three features
    assert f"{102 - kept} bad rows" in result.stderr
    assert "line 4: 'name' has more rows than privacy.per_subject = 2" in result.stderr
    assert "epsilon = 6 for each person, of whom up to 2 rows counted" in result.stderr
    assert "Ann" not in result.output


@pytest.mark.parametrize(
    ("cells", "option"),
    [
        ("41.500,free,2020-01-02", ("--decimal", "point")),
        ("41,free,02/01/2020", ("--date-order", "dmy")),
    ],
)
def test_a_notation_that_one_row_could_decide_draws_a_warning(sanitize, cells, option):
    data = f"age,plan,joined,left\n{cells},true\n30,free,13/01/2020,true\n"
    assert f"Privacy does not cover that, so give {option[0]}." in sanitize(data=data).stderr
    assert "two ways" not in sanitize(*option, data=data).stderr + sanitize().stderr


def test_stumps_score_on_synthetic_adult_as_on_the_real_one(sanitize):
    real = pandas.DataFrame(adult.records())
    config = adult.section().replace(', scale = "log"', "")
    result = sanitize(data=real.to_csv(index=False), config=config, model="income")
    synthetic = pandas.read_csv(io.StringIO(result.stdout))

    def accuracies(frame):
        tests = [frame["capital-gain"] >= cut for cut in range(6250, 100_000, 6250)]
        tests += [frame["age"] >= cut for cut in np.linspace(17, 90, 17)[1:-1]]
        for name in real.columns.difference([*adult.NUMBERS, "income"]):
            tests += [frame[name] == value for value in real[name].dropna().unique()]
        return np.array([np.mean(test == (frame["income"] == ">50K")) for test in tests])

    assert np.abs(accuracies(synthetic) - accuracies(real)).max() < 0.025
