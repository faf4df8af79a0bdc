"""What `verify` says besides its first word."""

import json

import msgspec
import pytest

from support.commands import lines, unlearnd
from support.events import add, delete, forget
from support.memory import MemoryService
from support.service import small_models, small_record
from unlearnd.schemas.outputs import Receipt, Statement


@pytest.fixture
def service():
    service = MemoryService(small_models("m", "n"))
    service.send(add(1, "pat"), add(2, "sam"), add(1, "pat", model="n"))
    return service


@pytest.fixture
def verify(service, tmp_path):
    """Erases after some hours, and checks the receipts offline."""
    keys = tmp_path / "keys.json"
    keys.write_bytes(msgspec.json.encode(service.keyring.public_keys))

    def verify(*options, hours=7, without=None, code=0):
        service.wait()
        service.wait(hours * 3600)
        service.erase()
        signed = [e for e in service.outputs if isinstance(e.output, Receipt | Statement)]
        file = b"\n".join(e.data for e in signed if e.output.model != without)
        return unlearnd("verify", "-", "--key", keys, *options, stdin=file, code=code)

    return verify


def endings(result):
    first_lines = [line for line in result.stdout.splitlines() if not line.startswith(" ")]
    assert all(line.startswith("ERASED: ") for line in first_lines)
    return [line.partition("signature valid")[2] for line in first_lines]


def test_a_whole_erasure_has_no_ending_and_offline_admits_what_it_cannot_know(service, verify):
    service.send(forget("pat"))
    assert endings(result := verify("--strict")) == ["", ""]
    assert "cannot know if it was readmitted" in result.stdout


def test_nothing_held_is_said_and_is_no_failure(service, verify):
    service.send(delete("nobody"))
    assert endings(verify("--strict")) == [", NOTHING HELD"]


@pytest.mark.parametrize("subject", ["pat", "nobody"])
def test_records_with_no_subject_make_a_forget_incomplete(service, verify, subject):
    service.send(add(3), forget(subject, model="m"))
    assert endings(verify()) == [", BUT INCOMPLETE"]
    assert "1 record with no subject" in verify("--strict", code=4).stdout


def test_a_receipt_that_the_file_lacks_makes_it_incomplete(service, verify):
    service.send(forget("sam", request="ticket"), forget("pat", model="n", request="ticket"))
    assert endings(result := verify(without="m")) == [", BUT INCOMPLETE", ""]
    assert "also reached m" in result.stdout


def test_a_late_erasure_says_so_beside_any_other_ending(service, verify):
    service.send(add(3), delete(1), forget("sam", model="m"))
    assert endings(verify(hours=25)) == [", BUT LATE", ", BUT INCOMPLETE, BUT LATE"]
    first, second = lines(verify("--json", "--strict", code=4))
    assert first.items() >= {"state": "erased", "late": True, "readmitted": None}.items()
    assert (second["endings"], second["removed"]) == (["BUT INCOMPLETE", "BUT LATE"], 1)


def test_a_readmission_is_counted_and_any_worker_knows_of_it(deploy, either_broker, tmp_path):
    deployment = deploy(
        small_models("m").replace("l2 =", 'id = "id"\nsubject = "who"\nl2 ='), either_broker
    )
    workers = [deployment.start() for _ in range(2 if either_broker else 1)]
    url = deployment.kafka_url if either_broker else workers[0].url
    people = ["pat", "pat", "sam", "kim", "lee"]
    rows = [small_record(id) | {"id": id, "who": who} for id, who in enumerate(people)]
    (file := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows[:4])))
    load = "add", "m", file, "--config", deployment.config, "--url", url
    unlearnd(*load)
    receipts = unlearnd("forget", "pat", "lee", "--url", url).stdout
    receipts += unlearnd("delete", "m", 2, "--url", url).stdout

    def verdicts(worker, code):
        asked = "verify", "-", "--json", "--strict", "--url", worker.url
        return [line["endings"] for line in lines(unlearnd(*asked, stdin=receipts, code=code))]

    assert verdicts(workers[0], 0) == [[], ["NOTHING HELD"], []]
    assert "Readmitted 3 rows of 2 people" in unlearnd(*load, "--readmit").stderr
    assert "Readmitted no rows" in unlearnd(*load, "--readmit").stderr
    for worker in workers:
        assert verdicts(worker, 4) == [["BUT READMITTED"], ["NOTHING HELD"], ["BUT READMITTED"]]
        assert worker.http("/v1/rejections")[1] == b"[]"
        assert not worker.metric("unlearnd_rejected_total")
