import itertools
import json
import os
import re
import subprocess
from collections import Counter

import numpy as np
import pytest
from click.testing import CliRunner

from support.processes import eventually, free_port, listening
from support.service import UNLEARND, run, small_models
from unlearnd.cli.demo import samples, traffic
from unlearnd.cli.main import main
from unlearnd.client import connect
from unlearnd.learning.convex.model import ConvexModel
from unlearnd.schemas.events import Add, Delete


def figure(output, label):
    return float(re.search(rf"{label} +([\d.e-]+)", output)[1])


@pytest.fixture
def houses(tmp_path):
    """Their price is a line in their area, give or take 60."""
    chance = np.random.default_rng(0)
    areas = chance.uniform(30, 200, 600)
    rows = (f"{area:.1f},{3 * area + chance.normal(0, 60):.1f}\n" for area in areas)
    (path := tmp_path / "[bold]houses.csv").write_text("area,price\n" + "".join(rows))
    return path


def test_the_demo_shows_its_figures_and_leaves_nothing(tmp_path):
    done = run("demo", cwd=tmp_path, env={"TMPDIR": str(tmp_path)})
    assert done.returncode == 0, done.stderr
    out = done.stdout
    assert figure(out, "Allowed, Δ") == pytest.approx(0.1 / 3.7306, abs=5e-4)
    assert 0 < figure(out, "After unlearning") < figure(out, "Allowed, Δ")
    assert figure(out, "After unlearning") < figure(out, "Without unlearning")
    assert figure(out, "Published model") == pytest.approx(figure(out, "no noise"), abs=1)
    assert figure(out, "Published model") > figure(out, "Commonest class") + 15
    assert figure(out, "One deletion") > 0
    assert figure(out, "One retraining") > 0
    assert re.search(r'ERASED: request "ticket-\d+", signature valid', out)
    assert list(tmp_path.iterdir()) == []


def test_it_takes_a_users_file_and_prints_to_a_pipe_with_no_greek(houses):
    done = run("demo", houses, "--label", "price", env={"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0, done.stderr
    assert figure(done.stdout, "Allowed, Delta") > 0
    assert "Loaded 480 of the 600 rows in [bold]houses.csv" in done.stdout
    assert figure(done.stdout, "Published model") < 70 < figure(done.stdout, "Always the median")


def test_it_fails_if_the_service_does_not_unlearn(houses, monkeypatch):
    monkeypatch.setattr(ConvexModel, "delete", lambda self, id: None)
    monkeypatch.setattr("unlearnd.cli.demo.command.start_logging", lambda *_, **__: None)
    result = CliRunner().invoke(main, ["demo", str(houses), "--label", "price"])
    assert result.exit_code == 1
    assert "NOT within Δ" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["few.csv"], "FILE and --label go together"),
        (["--label", "y"], "FILE and --label go together"),
        (["few.csv", "--label", "y", "--url", "http://127.0.0.1:1"], "takes no FILE"),
        (["few.csv", "--label", "kinds"], "did you mean 'kind'"),
        (["few.csv", "--label", "kind"], "needs 20 good rows"),
    ],
)
def test_bad_input_gets_its_cause(tmp_path, arguments, message):
    rows = (f"{number},{'ab'[number % 2]}\n" for number in range(12))
    (tmp_path / "few.csv").write_text("size,kind\n" + "".join(rows))
    done = run("demo", *arguments, cwd=tmp_path)
    assert done.returncode != 0
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_serve_streams_until_it_is_stopped(houses, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    command = [*UNLEARND, "demo", houses, "--label", "price", "--serve"]
    port, env = free_port(), os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen([*command, "--port", str(port)], env=env, stderr=subprocess.PIPE) as demo:
        try:
            eventually(lambda: listening(port))
            with connect(f"http://127.0.0.1:{port}") as client:
                eventually(lambda: client.status().models[0].receipts > 20)
            assert list(scratch.iterdir())
        finally:
            demo.terminate()
        assert f"http://127.0.0.1:{port}" in demo.communicate()[1].decode()
    assert demo.returncode == 0
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "message"),
    [("other", "no model 'demo-churn'"), ("demo-churn", "of deploy/unlearnd.toml")],
)
def test_url_explains_a_service_without_the_demos_model(deploy, name, message):
    worker = deploy(small_models(name)).start()
    done = run("demo", "--url", worker.url)
    assert done.returncode == 1
    assert message in done.stderr
    assert len(json.loads(worker.http("/v1/rejections")[1])) <= 2


def test_the_stream_deletes_only_what_is_there_and_never_dries_up():
    whole = samples.customers()
    sample = samples.Sample("rows", "m", whole.config, whole.rows[:16], whole.spare[:4])
    ids = {row.subject: row.id for row in whole.rows + whole.spare}
    held, kinds = {row.id for row in sample.rows}, Counter()
    for event in itertools.chain(*itertools.islice(traffic.messages(sample), 10_000)):
        kinds[type(event).__name__] += 1
        if not isinstance(event, Add):
            held.remove(event.id if isinstance(event, Delete) else ids[event.subject])
        elif event.readmit:
            assert event.id not in held
            held.add(event.id)
        assert 8 <= len(held) <= 20
    assert min(kinds[kind] for kind in ("Add", "Delete", "Forget")) > 500
