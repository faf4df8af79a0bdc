"""`init --tune`, `evaluate` and `explain`, against a running service."""

import csv
import io
import json
import re
from html.parser import HTMLParser

import pandas as pd
import pytest
from sklearn import metrics

from support import houses
from support.commands import lines, unlearnd
from support.service import Deployment
from unlearnd.client import AsyncClient, Row

NASTY = "<script>alert(1)</script>[bold]\x1b[2J{{7*7}}"
RULE = """
[models.rule]
method = "littlestone"
label = { column = "dear", classes = ["no", "yes"] }
privacy = { epsilon = 50.0, delta = 1e-6, releases = 1 }
features = { area = { range = [20, 400] } }
"""


def saved(path, records):
    pd.DataFrame(records).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    models = "".join(houses.section(loss, name=loss) for loss in ("ridge", "logistic", "softmax"))
    nasty = houses.section("softmax", name="nasty")
    for word in ('"flat"', '"low"'):
        nasty = nasty.replace(word, json.dumps(NASTY))
    with Deployment(tmp_path_factory.mktemp("service"), models + nasty + RULE) as deployment:
        worker = deployment.start()
        with worker.client() as client:
            for model in ("ridge", "logistic", "softmax", "nasty", "rule"):
                client.add_many(model, [Row(*each) for each in enumerate(houses.records(500))])
            client.publish("rule")
        yield worker.url


@pytest.fixture
def file(tmp_path):
    return saved(tmp_path / "test.csv", houses.records(150, seed=1))


def tags_of(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append(tag)
    parser.feed(page.read_text(encoding="utf-8"))
    return found


def test_from_a_file_to_a_tuned_model_in_both_modes(deploy, either_broker, tmp_path, file):
    columns = ["east", "north", "area", "price"]
    train = saved(tmp_path / "train.csv", pd.DataFrame(houses.records(2500))[columns])
    proposal = unlearnd("init", train, "--label", "price", "--tune", "-o", "-")
    gains = r"Without --tune +\d+ +(0\.\d+).*\ncross east × north +\d+ +(0\.\d+)"
    before, after = map(float, re.search(gains, proposal.stderr).groups())
    assert before < 0.4 < 0.85 < after
    assert re.search(r"a deletion takes about [\d,.]+ [µm]s", proposal.stderr)

    deployment = deploy(proposal.stdout[proposal.stdout.index("[models") :], either_broker)
    worker = deployment.start()
    url = deployment.kafka_url if either_broker else worker.url
    unlearnd("add", "price", train, "--url", url, "--config", deployment.config)
    predicted = pd.read_csv(io.StringIO(unlearnd("predict", "price", file, "--url", url).stdout))
    [found] = lines(unlearnd("evaluate", "price", file, "--json", "--url", url))
    assert 0.85 < found["r2"] == pytest.approx(metrics.r2_score(*predicted.to_numpy().T[[5, -1]]))
    assert "\neast × north" in unlearnd("explain", "price", "--url", url).stdout


def test_evaluate_prints_the_same_figures_as_tables_as_json_and_as_a_page(url, file, tmp_path):
    [found] = lines(unlearnd("evaluate", "logistic", file, "--json", "--url", url))
    page = tmp_path / "page.html"
    shown = unlearnd("evaluate", "logistic", file, "-o", page, "--url", url).stdout
    assert re.search(rf"AUC +{found['auc']:.3f} +0.500", shown)
    assert re.search(r"yes +{} +{} ".format(*found["confusion"][1]), shown)
    assert re.search(rf"0.5 \(now.* {found['f1']:.3f}", shown)
    assert "best F1" in shown
    assert f"<td>{found['auc']:.3f}</td>" in page.read_text(encoding="utf-8")
    assert tags_of(page).count("svg") == 3


@pytest.mark.parametrize(("model", "plots"), [("ridge", 2), ("softmax", 3), ("rule", 0)])
@pytest.mark.parametrize("rows", [1, 150])
def test_every_kind_of_model_gets_both_pages(url, tmp_path, model, plots, rows):
    file, page = saved(tmp_path / "few.csv", houses.records(rows)), tmp_path / "page.html"
    unlearnd("evaluate", model, file, "-o", page, "--url", url)
    assert rows == 1 or tags_of(page).count("svg") == plots
    shown = unlearnd("explain", model, file, "-o", page, "--url", url).stdout
    assert shown.count("\nLine ") == rows
    assert page.read_text(encoding="utf-8").count("<h3>Line ") == min(rows, 100)
    assert ("The model is a rule: dear is" in shown) == (model == "rule")


@pytest.mark.parametrize("command", [["predict"], ["explain", "--csv"]])
def test_a_file_that_was_scored_twice_gets_no_column_twice(url, tmp_path, command):
    scored = houses.records(1)[0] | {"prediction": "later", "prediction_old": "first"}
    file = saved(tmp_path / "scored.csv", [scored])
    [row] = csv.DictReader(io.StringIO(unlearnd(*command, "ridge", file, "--url", url).stdout))
    assert (row["prediction_old"], row["prediction_old_old"]) == ("first", "later")


def test_explain_gives_each_rows_reasons_as_csv_and_json(url, file):
    text = file.read_text().splitlines()
    file.write_text("\n".join([*text[:2], "s3cret" + text[2], *text[3:]]))
    result = unlearnd("explain", "ridge", file, "--csv", "--reasons", 2, "--url", url)
    assert "line 3: 'east' is not a plain number" in result.stderr
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert (len(rows), rows.pop(1)["score"]) == (150, "")
    full = lines(unlearnd("explain", "ridge", file, "--json", "--url", url))
    assert [row["line"] for row in full[:2]] == [2, 4]
    for row, same in zip(rows, full, strict=True):
        parts = (float(row[key]) for key in ("baseline", "effect_1", "effect_2", "other_effects"))
        assert sum(parts) == pytest.approx(float(row["score"])) == same["score"]
        assert row["reason_1"].startswith(next(iter(same["reasons"][0]["values"])))


@pytest.mark.parametrize("command", ["evaluate", "explain"])
def test_users_text_stays_text(url, tmp_path, command):
    records = [r | {"kind": NASTY, "grade": NASTY} for r in houses.records(5)] + houses.records(30)
    file, page = saved(tmp_path / "<b>.csv", records), tmp_path / "page.html"
    more = ["--top", 9, "--reasons", 9] * (command == "explain")
    shown = unlearnd(command, "nasty", file, *more, "-o", page, "--url", url).stdout
    assert "</script>[bold]\ufffd[2J" in shown
    assert not {"script", "b"} & set(tags_of(page))
    assert "&lt;script&gt;" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["evaluate", "logistic", "FILE", "--positive", "maybe"], 2, "classes are 'no', 'yes'"),
        (["evaluate", "ridge", "FILE", "--positive", "yes"], 2, "predicts a number"),
        (["evaluate", "ridge", "FILE", "-o", "FILE"], 2, "must end in .html"),
        (["evaluate", "ridge", "FILE", "-o", "no/such/page.html"], 2, "there is no folder"),
        (["evaluate", "absent", "FILE"], 1, "there is no model 'absent'"),
        (["explain", "ridge", "--csv"], 2, "--csv needs a FILE"),
        (["explain", "logistic", "--class", "yes"], 2, "only one score"),
    ],
)
def test_a_mistake_names_its_fix(url, file, words, code, message):
    words = [file if word == "FILE" else word for word in words]
    assert message in unlearnd(*words, "--url", url, code=code).stderr


def test_a_file_without_labels_cannot_be_evaluated(url):
    unlabelled = "east,north,area,built,kind,price\n1,1,50,2000-01-01,flat,\n"
    errors = unlearnd("evaluate", "ridge", "-", "--url", url, stdin=unlabelled, code=1).stderr
    assert "'price' is the label and is missing" in errors


async def test_the_client_does_both(url):
    async with AsyncClient(url) as client:
        found = await client.evaluate("logistic", houses.records(99), positive="no")
        explanation = await client.explain("softmax", houses.records(2), of_class="mid")
    assert (found.rows, found.positive) == (99, "no")
    assert ({e.of_class for e in explanation.effects}, len(explanation.rows)) == ({"mid"}, 2)
