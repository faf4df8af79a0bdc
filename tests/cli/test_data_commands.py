"""`init`, `add` and `predict`, against a running service."""

import csv
import gzip
import io

import pytest
from click.testing import CliRunner

from support.service import Deployment, run, small_models
from unlearnd.cli.main import main
from unlearnd.client.config_file import load_config

CUSTOMERS = "customer;spend;plan;left\n" + "".join(
    f"c{i};{i % 100},5;{'ab'[i % 2]};{'yes' if i % 100 > 50 else 'no'}\n" for i in range(300)
)


def invoke(*arguments, stdin=None):
    return CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)


def write(path, text):
    path.write_text(text, encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    models = small_models("rows", "pipes", "errors", "predictions")
    with Deployment(tmp_path_factory.mktemp("service"), models) as deployment:
        yield deployment.start()


def test_from_an_export_to_predictions_with_no_hand_edit(tmp_path, deploy):
    file, deployment = write(tmp_path / "customers.csv", CUSTOMERS), deploy("")
    options = ["--label", "Left", "--id", "customer", "-o", deployment.config, "--force"]
    assert "a constant guess gets 51.0%" in invoke("init", file, *options).stderr
    url = deployment.start().url
    assert "Added 300 rows" in invoke("add", "left", file, "--url", url).stderr
    result = run("predict", "left", "-", "--url", url, stdin=CUSTOMERS)  # through a real pipe
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert sum(row["prediction"] == row["left"] for row in rows) > 285
    assert '"removed":1' in invoke("forget", "c7", "--url", url).stdout


def test_init_keeps_an_existing_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = gzip.compress(CUSTOMERS.encode())
    assert invoke("init", "-", "--label", "left", stdin=data).exit_code == 0
    again = invoke("init", "-", "--label", "plan", stdin=data)
    assert (again.exit_code, "--force" in again.stderr) == (1, True)
    assert list(load_config(tmp_path / "unlearnd.toml").models) == ["left"]


def test_bad_and_rejected_rows_are_listed_by_line_and_the_rest_go_in(worker, tmp_path):
    text = "Title\nx,note,y\n1,a,no\n\ns3cret,a,no\n2,b,no\n3,new,yes\n"
    arguments = ["add", "rows", write(tmp_path / "june.csv", text), "--url", worker.url]
    first = invoke(*arguments)
    assert first.stderr.splitlines() == [
        "Skipped line 1, above the table.",
        """Values that the config does not list count as "other": 1 in 'note'.""",
        "1 bad row:",
        "  line 5: 'x' is not a plain number",
        "Added 3 rows to 'rows'. Their ids are june:ROW, counted from 1.",
    ]
    with worker.client() as client:
        assert client.delete("rows", "june:3").removed == 1
        assert "2 bad rows:\n  line 5: 'x' is not a plain number\n  line 6: " in (
            invoke(*arguments).stderr
        )
        assert client.latest("rows").release.records == 2
        invoke(*arguments, "--readmit")
        assert client.latest("rows").release.records == 3


def test_one_pipe_does_not_replace_the_rows_of_another(worker):
    for row in ("1,a,no", "2,b,yes", "2,b,yes"):
        invoke("add", "pipes", "-", "--columns", "x,note,y", "--url", worker.url, stdin=row)
    with worker.client() as client:
        assert client.latest("pipes").release.records == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [("x,y\n1,no\n", "no column 'note'"), ("x,note,y\n1,a,maybe\n", "no row of stdin was added")],
)
def test_add_fails_if_nothing_can_go_in(worker, text, message):
    result = invoke("add", "errors", "-", "--url", worker.url, stdin=text)
    assert (result.exit_code, message in result.stderr) == (1, True)


def test_predict_keeps_every_row_in_place_and_formulas_as_text(worker):
    url = ["--url", worker.url]
    training = "x,note,y\n" + "0,a,no\n100,a,yes\n" * 20
    invoke("add", "predictions", "-", *url, stdin=training)
    text = "x,note,remark\n-5,a,=1+1\nbad,a,Zoë\n1,2\n99,a,@me\n"
    result = invoke("predict", "predictions", "-", "--probabilities", *url, stdin=text)
    header, *rows = csv.reader(io.StringIO(result.stdout))
    assert header == ["x", "note", "remark", "prediction", "probability_no", "probability_yes"]
    assert [row[:4] for row in rows] == [
        ["-5", "a", "'=1+1", "no"],
        ["bad", "a", "Zoë", ""],
        ["", "", "", ""],
        ["99", "a", "'@me", "yes"],
    ]
    assert float(rows[0][4]) > 0.5 < float(rows[3][5])
    assert "2 bad rows" in result.stderr
