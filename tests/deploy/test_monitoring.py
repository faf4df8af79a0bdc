"""The scrape config, the alert rules and Grafana's queries, against a real Prometheus."""

import itertools
import json
import re
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
import yaml

from support.needs import program
from support.processes import eventually, free_port
from support.service import Deployment, small_models, small_record
from unlearnd.client import Row
from unlearnd.schemas.events import Add, Delete

ROOT = Path(__file__).parents[2]
PROMETHEUS, GRAFANA = ROOT / "deploy/prometheus", ROOT / "deploy/grafana"
RULE_TESTS = Path(__file__).with_name("alerts_test.yml")
[GROUP] = yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"]
ALERTS = {rule["alert"]: rule["expr"] for rule in GROUP["rules"]}
PANELS = json.loads((GRAFANA / "dashboards/unlearnd.json").read_text())["panels"]
VARIABLES = {"$model": ".+", "$__rate_interval": "1m", "$__range": "30m"}

TOKEN = "a-test-token"
PRIVATE = """
[models.private]
loss = "logistic"
label = { column = "y", classes = ["no", "yes"] }
privacy = { epsilon = 1.0, delta = 1e-6, releases = 5, records = 1000 }
features = { x = { range = [0, 100] } }
"""


def promtool(*arguments, stdin=None):
    done = subprocess.run([program("promtool"), *arguments], input=stdin, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    home, top = tmp_path_factory.mktemp("monitored"), 'erase_within = "8s"'
    with Deployment(home, small_models("open") + PRIVATE, top=top) as deployment:
        worker = deployment.start(env={"UNLEARND_TOKEN": TOKEN})
        with worker.client(token=TOKEN) as client:
            for model in ("open", "private"):
                client.add_many(model, [Row(i, small_record(i)) for i in range(300)])
        yield worker


@pytest.fixture(scope="module")
def metrics(worker):
    return worker.http("/metrics", headers={"Authorization": f"Bearer {TOKEN}"})[1]


@pytest.fixture(scope="module")
def prometheus(worker, tmp_path_factory):
    """Calls its API. It runs the shipped config, with a fixed target in place of Docker's DNS."""
    home, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    config = yaml.safe_load((PROMETHEUS / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(PROMETHEUS / name) for name in config["rule_files"]]
    [job] = config["scrape_configs"]
    del job["dns_sd_configs"]
    job["static_configs"] = [{"targets": [worker.url.removeprefix("http://")]}]
    job["authorization"]["credentials_file"] = "token"
    (home / "token").write_text(TOKEN + "\n")
    (home / "prometheus.yml").write_text(yaml.safe_dump(config))
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command = [program("prometheus"), *flags, f"--web.listen-address={address}"]

    def call(path, **query):
        url = f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(query)}"
        with urllib.request.urlopen(url, timeout=30) as response:
            return json.load(response)["data"]

    with (home / "log").open("w") as log, subprocess.Popen(command, cwd=home, stderr=log) as server:
        try:
            eventually(lambda: "ready to receive web requests" in (home / "log").read_text())
            eventually(lambda: call("query", query="up == 1")["result"])
            yield call
        finally:
            server.kill()


def test_the_config_is_valid():
    promtool("check", "config", "--syntax-only", PROMETHEUS / "prometheus.yml")


def test_every_alert_fires_when_it_should_and_not_before():
    promtool("test", "rules", RULE_TESTS)
    tests = yaml.safe_load(RULE_TESTS.read_text())["tests"]
    cases = [case for test in tests for case in test["alert_rule_test"]]
    assert {case["alertname"] for case in cases if "exp_alerts" in case} == ALERTS.keys()


def test_promtool_has_no_complaint_about_the_metrics(metrics):
    assert b"unlearnd_update_seconds_bucket" in metrics
    assert promtool("check", "metrics", stdin=metrics) == b""


def test_the_manual_has_every_metric_and_alert(metrics):
    families = re.findall(r"^# TYPE (unlearnd_\w+)", metrics.decode(), re.M)
    rows = re.findall(r"^\| `([Uu]nlearnd\w+)", (ROOT / "docs/monitoring.md").read_text(), re.M)
    assert sorted(rows) == sorted([*families, *ALERTS])


def test_every_grafana_query_returns_data(worker, prometheus):
    queries = {target["expr"] for panel in PANELS for target in panel["targets"]}
    numbers = itertools.count(1000)

    def has_data(query):
        filled = re.sub(r"\$\w+", lambda variable: VARIABLES[variable[0]], query)
        return any(row["value"][1] != "NaN" for row in prometheus("query", query=filled)["result"])

    def all_answered():
        add = Add(model="open", id=(number := next(numbers)), record=small_record(number))
        client.send([add])
        client.send([Delete(model="open", id=number), add])  # the second add is rejected
        queries.difference_update([query for query in queries if has_data(query)])
        return not queries

    with worker.client(token=TOKEN) as client:
        try:
            eventually(all_answered, timeout=90, interval=0.3)
        except TimeoutError:
            pytest.fail(f"no data for {queries}")


def test_the_alerts_work_on_a_real_workers_metrics(worker, prometheus):
    for name in set(re.findall(r"unlearnd_\w+", " ".join(ALERTS.values()))):
        assert eventually(lambda name=name: prometheus("query", query=name)["result"])

    def firing():
        [group] = prometheus("rules")["groups"]
        assert not [rule for rule in group["rules"] if rule["health"] == "err"]
        alerts = prometheus("alerts")["alerts"]
        return {a["labels"]["alertname"] for a in alerts if a["labels"].get("model") == "private"}

    with worker.client(token=TOKEN) as client:
        client.add_many("private", [Row("new", small_record(1))])  # ends on the harmless marker
        for _ in range(4):
            client.publish("private")
    assert eventually(firing) == {"UnlearndPrivacyBudgetLow"}
