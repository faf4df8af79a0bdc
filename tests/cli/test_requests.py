"""The commands of a privacy officer and an operator."""

import json
import shutil
import stat
import time

import pytest

from support.commands import lines, unlearnd
from support.events import add, delete, publish
from support.processes import eventually
from support.service import small_models, small_record
from unlearnd.cli.main import COMMANDS


def load(worker, model="m"):
    with worker.client() as client:
        return client.add_many(model, [(i, small_record(i), f"s{i}") for i in range(10)])


@pytest.fixture
def start(monkeypatch):
    def start(deployment):
        worker = deployment.start()
        monkeypatch.setenv("UNLEARND_URL", worker.url)
        return worker

    return start


@pytest.mark.parametrize("command", [name for group in COMMANDS.values() for name in group])
def test_every_command_has_help(command):
    assert "Usage:" in unlearnd(command, "--help").stdout


def test_a_request_from_receipt_to_erasure(deploy, start, tmp_path, monkeypatch):
    deployment = deploy(small_models("m"), top='erase_within = "8s"')
    load(start(deployment))
    result = unlearnd("delete", "m", 1, "nobody", "--request", "ticket")
    assert [receipt["removed"] for receipt in lines(result)] == [1, 0]
    assert "did not hold 1 of the 2" in result.stderr
    assert json.loads(unlearnd("model", "m").stdout)["records"] == 9

    keys = tmp_path / "keys.json"
    keys.write_text(unlearnd("secrets", "public", deployment.secrets).stdout)
    offline = ("verify", "-", "--key", keys)
    assert unlearnd(*offline, stdin=result.stdout).stdout.count("UNLEARNED") == 2
    forged = result.stdout.replace('"removed":0', '"removed":1')
    assert "entry 2 is NOT VALID" in unlearnd(*offline, stdin=forged, code=1).stderr

    eventually(lambda: "all erased" in unlearnd("status").stdout)
    assert unlearnd("verify", "-", stdin=result.stdout).stdout.count("ERASED") == 2
    found = unlearnd("receipts", "--request", "ticket")
    assert [line["type"] for line in lines(found)] == ["receipt", "receipt", "erased"]
    assert lines(unlearnd("receipts", "--since", "2999-01-01")) == []

    later = time.time() + 60
    monkeypatch.setattr(time, "time", lambda: later)
    assert "OVERDUE" in unlearnd(*offline, stdin=result.stdout, code=3).stdout
    assert "OVERDUE" not in unlearnd(*offline, stdin=found.stdout).stdout


def test_forget_warns_of_records_that_have_no_subject(deploy, start):
    worker = start(deploy(small_models("m", "n")))
    load(worker)
    assert "Warning" not in unlearnd("forget", "nobody").stderr
    worker.http("/v1/events", json.dumps(add("anonymous")).encode())
    result = unlearnd("forget", "s1")
    assert {(r["model"], r["removed"]) for r in lines(result)} == {("m", 1), ("n", 0)}
    assert "1 records of m have no subject" in result.stderr
    unlearnd("forget", "s2", "nobody", code=1)
    assert len(lines(unlearnd("receipts", "--subject", "s1"))) == 2


def test_a_file_given_as_a_name_draws_a_warning(deploy, start, tmp_path):
    load(start(deploy(small_models("m"))))
    (people := tmp_path / "people.txt").write_text("s1\n")
    for command in (["forget"], ["delete", "m"]):
        assert "is a file, but is taken as a name" in unlearnd(*command, people).stderr
        assert "standard input is not read" in unlearnd(*command, "-", stdin="s1").stderr
        assert "Warning" not in unlearnd(*command, "x" * 5000).stderr


def test_a_restore_from_backup_brings_nobody_back(deploy, start, tmp_path):
    deployment = deploy(small_models("m", "dropped", "refilled"))
    worker = start(deployment)
    unlearnd("drop", "refilled")
    for model in ("m", "dropped", "refilled"):
        load(worker, model)
    worker.stop()
    shutil.copytree(deployment.data, tmp_path / "backup")

    worker = start(deployment)
    unlearnd("delete", "m", 1)
    unlearnd("forget", "s2")
    unlearnd("drop", "dropped")
    receipts = unlearnd("receipts")
    worker.stop()
    shutil.rmtree(deployment.data)
    shutil.copytree(tmp_path / "backup", deployment.data)
    unlearnd("secrets", "rotate", deployment.secrets)

    deployment.configure(small_models("m", "dropped", "refilled", "new"))
    worker = start(deployment)
    repeated = lines(unlearnd("reapply", "-", stdin=receipts.stdout))
    unlearnd("reapply", "-", stdin=unlearnd("receipts").stdout)  # which changes nothing more
    models = json.loads(unlearnd("status", "--json").stdout)["models"]
    assert {m["name"]: m["records"] for m in models} == {
        "m": 8,
        "dropped": 0,
        "refilled": 9,
        "new": 0,
    }
    assert [r.index for r in load(worker)] == [1, 2]
    assert [r.index for r in load(worker, "new")] == [2]
    for old in lines(receipts):
        for new in (new for new in repeated if new["model"] == old["model"]):
            assert (new["sequence"] > old["sequence"], new["version"] > old["version"]) == (
                True,
                True,
            )
            assert new["key_id"] != old["key_id"]


def test_reapply_says_what_it_could_not_repeat(deploy, start):
    deployment = deploy(small_models("m", "n"))
    worker = start(deployment)
    receipts = unlearnd("delete", "n", 1).stdout
    worker.stop()
    deployment.configure(small_models("m"))
    start(deployment)
    assert "NOT repeated" in unlearnd("reapply", "-", stdin=receipts, code=1).stderr


def test_secrets_are_private_and_never_overwritten(tmp_path):
    path = tmp_path / "secrets.json"
    unlearnd("secrets", "new", path)
    before = path.read_bytes()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "exists" in unlearnd("secrets", "new", path, code=1).stderr
    assert path.read_bytes() == before


def test_replay_with_a_seed_repeats_and_is_not_certified(tmp_path):
    config = tmp_path / "unlearnd.toml"
    config.write_text(small_models("m").replace('"0s"', '"1s"'))
    log = "\n".join(map(json.dumps, [*map(add, range(20)), publish(), "bad", delete(3)]))

    def replay(*seed):
        return lines(unlearnd("replay", "-", "--config", config, *seed, stdin=log))

    first, again, unseeded = replay("--seed", 1), replay("--seed", 1), replay()
    assert [line["type"] for line in first] == ["release", "rejected", "receipt", "release"]
    assert (first[1]["offset"], first[-1]["records"]) == (21, 19)
    assert first[-1]["coefficients"] == again[-1]["coefficients"] != unseeded[-1]["coefficients"]
    assert [run[-1]["guarantee"]["certified"] for run in (first, unseeded)] == [False, True]


def test_what_would_waste_a_budget_is_said_at_the_start(deploy):
    budget = "privacy = { epsilon = 1.0, delta = 1e-6, releases = 10, records = 30000 }"
    stumps = "".join(f"x{n} = {{ range = [0, 1] }}\n" for n in range(4))
    deployment = deploy(
        small_models("tuned")
        .replace("l2 = 0.01", "l2 = 1e-5")
        .replace('publish_every = "0s"', budget)
        + f'[models.rule]\nmethod = "littlestone"\nlearner = "lists"\n{budget}\n'
        + f'label = {{ column = "y", classes = [0, 1] }}\n[models.rule.features]\n{stumps}'
    )
    worker = deployment.start()
    replayed = unlearnd("replay", "-", "--config", deployment.config, stdin="").stderr
    for said in worker.log.read_text(), replayed:
        assert "tuned: with privacy, l2 = 1e-05 needs noise of 45" in said
        assert 'rule: learner = "lists" will never run the paper\'s search' in said
