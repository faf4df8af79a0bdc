"""Named tokens: what each role may do, and whose name its receipts bear."""

import json
import re
import stat

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from support.commands import lines, unlearnd
from support.events import add, delete, drop, forget, publish
from support.service import Deployment, run, small_models, small_record
from unlearnd.client import Row, UnlearndError
from unlearnd.schemas.access import ROLES
from unlearnd.schemas.events import OPS
from unlearnd.workers.guards import access_guard, errors_as_json
from unlearnd.workers.tokens import Tokens, new_token

SPLIT = small_models("split").replace("l2", 'parts = 2\nid = "id"\nsubject = "id"\nl2')
ANYONE = {*ROLES, None}
# Written from the docs, and not read from the routes, so that a change of either fails.
ROUTES = {
    "GET /": ANYONE,
    "GET /static/{name}": ANYONE,
    "GET /healthz": ANYONE,
    "GET /readyz": ANYONE,
    "GET /v1/caller": set(ROLES),
    "GET /v1/keys": set(ROLES),
    "GET /v1/openapi.json": set(ROLES),
    "GET /v1/models/{name}": {"consumer"},
    "POST /v1/models/{name}/predict": {"consumer"},
    "GET /v1/models/{name}/config": {"consumer", "producer"},
    "GET /v1/models/{name}/position": {"consumer", "producer"},
    "POST /v1/events": {"producer", "officer"},
    "GET /v1/receipts/{request}": {"producer", "officer"},
    "POST /v1/receipts/search": {"officer"},
    "GET /v1/rejections": {"officer"},
    "POST /v1/holdings": {"officer"},
    "POST /v1/holds": {"officer"},
    "POST /v1/requests": {"officer"},
    "POST /v1/requests/signed": {"officer"},
    "POST /v1/report": {"officer"},
    "POST /v1/lists": {"officer"},
    "POST /v1/outcomes": {"officer"},
    "GET /v1/models": {"monitor"},
    "GET /v1/status": {"monitor"},
    "GET /v1/dashboard": {"monitor"},
    "GET /metrics": {"monitor"},
}
RESUME = {"version": 1, "sequence": 1, "received_at": 1.0}
EVENTS = [
    (add(1, model="spare"), {"producer"}),
    (add(1, model="spare", readmit=True), set()),
    (delete(1, model="spare"), {"producer", "officer"}),
    (delete(1, model="spare", resume=RESUME), set()),
    (forget("nobody"), {"officer"}),
    (forget("nobody", resume=RESUME), set()),
    (publish("spare"), set()),
    (publish("spare") | {"unless_private": True}, {"producer"}),
    (drop("spare"), set()),
    ({"op": "holds", "model": "spare", "targets": []}, {"officer"}),
    ({"op": "sync", "model": "spare", "run": "r", "step": "rehearse"}, {"producer"}),
    ({"op": "sync_row", "model": "spare", "run": "r", "id": 1}, {"producer"}),
]


class Service:
    """A worker with a token for each role, named `the-ROLE`."""

    def __init__(self, deployment):
        self.file = deployment.home / "tokens.json"
        self.tokens = {role: new_token(self.file, f"the-{role}", role) for role in ROLES}
        self.worker = deployment.start("--tokens", self.file, env={"UNLEARND_TOKEN": "shared"})

    def http(self, token, path, body=None):
        headers = {"Authorization": f"Bearer {self.tokens.get(token, token)}"} if token else {}
        return self.worker.http(path, None if body is None else json.dumps(body).encode(), headers)

    def client(self, token):
        return self.worker.client(token=self.tokens.get(token, token))


@pytest.fixture(scope="module", params=["embedded", "kafka"])
def service(request, tmp_path_factory):
    broker = request.getfixturevalue("broker") if request.param == "kafka" else None
    models = small_models("m", "spare") + SPLIT
    with Deployment(tmp_path_factory.mktemp("roles"), models, broker) as deployment:
        service = Service(deployment)
        with service.client("producer") as client:
            assert client.add_many("m", [Row(n, small_record(n), f"s{n}") for n in range(60)]) == []
        yield service


def refusal(role, allowed):
    return None if role in {*allowed, "admin"} else 403 if role else 401


def test_every_route_with_every_role_and_with_none(service):
    described = json.loads(service.http("admin", "/v1/openapi.json")[1])["paths"]
    assert {f"{verb.upper()} {path}" for path in described for verb in described[path]} == {*ROUTES}
    for route, allowed in ROUTES.items():
        verb, path = route.split()
        path = re.sub("{.*}", "m", path.replace("static/{name}", "static/main.js"))
        for role in ANYONE:
            status, answer = service.http(role, path, {} if verb == "POST" else None)
            assert status == refusal(role, allowed) or (
                status in (200, 400) and not refusal(role, allowed)
            ), (route, role, answer)


def test_every_op_with_every_role_and_with_none(service):
    assert {event["op"] for event, _ in EVENTS} == set(OPS)
    for event, allowed in EVENTS:
        for role in ANYONE:
            for body in event, [event]:
                status, answer = service.http(role, "/v1/events", body)
                assert status == (refusal(role, allowed) or 200), (body, role, answer)


def test_a_batch_with_one_forbidden_event_is_refused_whole(service):
    status, answer = service.http("producer", "/v1/events", [delete(0), add(99), drop()])
    assert status == 403
    assert "no event was applied: event 2, a drop, needs the role admin" in answer.decode()
    with service.client("admin") as client:
        assert client.delete("m", 0).removed == 1
        assert client.delete("m", 99).removed == 0


@pytest.mark.parametrize("wrapping", [b"[[%b]]", b"{}\n\xef\xbb\xbf\xef\xbb\xbf%b"])
def test_an_event_inside_a_bad_one_is_not_applied(service, wrapping):
    body = wrapping % json.dumps(forget("s7", request="inside")).encode()
    headers = {"Authorization": f"Bearer {service.tokens['producer']}"}
    assert service.worker.http("/v1/events", body, headers)[0] == 200
    with service.client("officer") as client:
        assert [held.records for held in client.holds("s7") if held.model == "m"] == [1]


@pytest.mark.parametrize(
    "fields",
    [
        b'"op":"add","op":"drop"',
        rb'"op":"add","\u006fp":"drop"',
        b'"op":"add","readmit":false,"readmit":true',
        rb'"op":"add","re\u0061dmit":true',
    ],
)
def test_a_repeated_or_escaped_field_does_not_pass_for_a_plain_add(service, fields):
    body = b'{%b,"model":"m","id":1,"record":{}}' % fields
    headers = {"Authorization": f"Bearer {service.tokens['producer']}"}
    assert service.worker.http("/v1/events", body, headers)[0] == 403
    assert service.worker.http("/v1/events", b"[%b]" % body, headers)[0] == 403


def test_a_producer_reads_only_a_request_that_it_names(service):
    with service.client("producer") as client:
        receipt = client.delete("m", 1, request="mine")
        assert client.receipts(request="mine") == [receipt]
        for conditions in {"id": 1}, {"request": "mine", "subject": "s1"}, {"model": "m"}:
            with pytest.raises(UnlearndError, match="needs the role officer or admin"):
                client.receipts(**conditions)
    assert service.http("producer", "/v1/rejections?request=mine")[0] == 200
    assert service.http("producer", "/v1/rejections?request=")[0] == 403


def test_only_an_admin_brings_a_person_back(service):
    with service.client("officer") as client:
        client.forget("s2")
    service.http("producer", "/v1/events", add(2, "s2", feed=True))
    with service.client("producer") as client:
        assert client.add_many("m", [Row(2, small_record(2), "s2")])[0].code == "suppressed"
        with pytest.raises(UnlearndError, match="an add that readmits, needs the role admin"):
            client.readmit("m", [Row(2, small_record(2), "s2")])
    with service.client("admin") as client:
        assert client.readmit("m", [Row(2, small_record(2), "s2")]).records == 1


def test_the_actor_is_the_tokens_name_whatever_the_sender_says(service):
    forged = [forget("s3", request="forged", actor="the-admin"), delete(4, request="forged")]
    assert service.http("officer", "/v1/events", forged)[0] == 200
    with service.client("shared") as client:
        assert {r.actor for r in client.forget("s5")} == {"UNLEARND_TOKEN"}
        receipts = client.receipts(request="forged")
    assert [receipt.actor for receipt in receipts] == ["the-officer"] * 5

    options = "--url", service.worker.url
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UNLEARND_TOKEN", service.tokens["officer"])
        signed = unlearnd("receipts", "--request", "forged", *options).stdout
        assert (
            'Asked for by "the-officer"' in unlearnd("verify", "-", *options, stdin=signed).stdout
        )
        renamed = signed.replace("the-officer", "the-admin")
        assert "NOT VALID" in unlearnd("verify", "-", *options, stdin=renamed, code=1).stderr


@pytest.mark.parametrize("role", ["producer", "officer", "admin"])
def test_so_it_is_in_an_array_of_nothing_but_plain_deletes(service, role):
    ids = 1000, "Pat@Example.org"  # the second must go the general way
    forged = [delete(id, "spare", request=f"by-{role}", actor="somebody") for id in ids]
    assert service.http(role, "/v1/events", forged)[0] == 200
    with service.client("admin") as client:
        client.delete("spare", 1001)  # which waits for those before it
        assert [r.actor for r in client.receipts(request=f"by-{role}")] == [f"the-{role}"] * 2


@pytest.mark.parametrize("form", [b"%b", b"[%b]"])
def test_with_no_tokens_nobody_can_name_an_actor(deploy, form):
    worker = deploy(small_models("m")).start()
    worker.http("/v1/events", form % json.dumps(delete(1, request="r", actor="somebody")).encode())
    with worker.client() as client:
        assert [receipt.actor for receipt in client.receipts(request="r")] == [None]


def test_each_role_can_run_its_commands(service, tmp_path, monkeypatch):
    def command(role, *arguments):
        monkeypatch.setenv("UNLEARND_TOKEN", service.tokens[role])
        return unlearnd(*arguments, "--url", service.worker.url)

    file = tmp_path / "rows.csv"
    rows = ["id,x,note,y\n", *(f"r{n},{n},a,{'yes' if n % 2 else 'no'}\n" for n in range(40))]
    file.write_text("".join(rows))
    command("producer", "add", "split", file)
    file.write_text("".join(rows[:-1]))
    assert lines(command("producer", "sync", "split", file, "--request", "night"))
    [receipt] = lines(command("producer", "receipts", "--request", "night"))
    assert receipt["actor"] == "the-producer"
    assert len(command("consumer", "predict", "split", file).stdout.splitlines()) == 40
    assert "split" in command("monitor", "status").stdout
    assert sum(line["records"] for line in lines(command("officer", "holds", "r1"))) == 1
    command("officer", "forget", "r1")
    command("officer", "report", "-o", tmp_path / "report.html")


def test_a_token_starts_and_stops_working_with_no_restart(service):
    file = "--file", service.file
    token = unlearnd("tokens", "new", "dana", "--role", "monitor", *file).stdout.strip()
    assert service.http(token, "/v1/status")[0] == 200
    assert re.search(r"dana +monitor", unlearnd("tokens", "list", *file).stdout)
    assert token not in service.file.read_text() + service.worker.log.read_text()
    unlearnd("tokens", "revoke", "dana", *file)
    status, answer = service.http(token, "/v1/status")
    assert (status, b"unknown or revoked" in answer) == (401, True)


def test_a_lost_tokens_file_lets_no_named_token_in(service):
    aside = service.file.rename(service.file.with_name("aside"))
    try:
        assert service.http("monitor", "/v1/status")[0] == 401
    finally:
        aside.rename(service.file)
    assert service.http("monitor", "/v1/status")[0] == 200
    assert "every named token is refused" in service.worker.log.read_text()


async def test_a_route_that_names_no_role_is_closed(tmp_path):
    async def forgotten(request):
        return web.Response()

    tokens = {role: new_token(tmp_path / "tokens", role, role) for role in ROLES}
    guard = access_guard(None, Tokens(tmp_path / "tokens"))
    app = web.Application(middlewares=[errors_as_json, guard])
    app.router.add_get("/new", forgotten)
    async with TestClient(TestServer(app)) as client:
        for role, token in tokens.items():
            answer = await client.get("/new", headers={"Authorization": f"Bearer {token}"})
            assert answer.status == (200 if role == "admin" else 403)


def test_mistakes_with_tokens_name_their_fix(deploy, tmp_path):
    file = "--file", tmp_path / "tokens.json"
    new = "tokens", "new", "--role", "officer", *file
    deployment = deploy(small_models("m"))
    assert (
        "`unlearnd tokens new` makes one"
        in run(*deployment.arguments(), "--tokens", file[1]).stderr
    )
    unlearnd(*new, "dana")
    assert stat.S_IMODE(file[1].stat().st_mode) == 0o600
    assert "revoke it, or use another name" in unlearnd(*new, "dana", code=1).stderr
    assert "but not UNLEARND_TOKEN" in unlearnd(*new, "UNLEARND_TOKEN", code=1).stderr
    assert "it has dana" in unlearnd("tokens", "revoke", "dan", *file, code=1).stderr
    before = deployment.config.read_text()
    assert (
        "is not a file made by" in unlearnd(*new, "x", "--file", deployment.config, code=1).stderr
    )
    assert deployment.config.read_text() == before
