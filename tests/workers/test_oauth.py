"""SASL's OAUTHBEARER, with an OAuth server of our own and with AWS's signer offline."""

import asyncio
import base64
import os
import sys
import time
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from support.broker import QUICK, Broker
from support.events import add
from support.issuer import CLIENT, SECRET, Issuer
from support.needs import java
from support.processes import eventually, free_port
from support.service import small_models
from unlearnd.client import UnlearndError, Unreachable, connect
from unlearnd.client.config_file import parse_kafka_options
from unlearnd.client.kafka import tokens
from unlearnd.client.kafka.security import security_settings
from unlearnd.schemas.errors import ConfigError

BEARER = {"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER"}
OAUTH = BEARER | {"oauth_client_id": CLIENT, "oauth_token_url": "https://127.0.0.1/token"}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """The only AWS credentials are those that a test sets, and nothing looks for others."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("UNLEARND_KAFKA_CLIENT_SECRET", SECRET)


@pytest.fixture(scope="module")
def oauth_broker(tmp_path_factory):
    """It wants the scope "kafka" and, as managed clusters do, ends a session with its token."""
    java()
    login = (
        "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";'
    )
    settings = QUICK | {
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": login,
        "connections.max.reauth.ms": 3_600_000,
        "super.users": "User:ANONYMOUS;User:app",
    }
    with Broker(tmp_path_factory.mktemp("oauth"), settings=settings, secure=True) as broker:
        yield broker


@pytest.fixture
def tls_issuer(oauth_broker):
    with Issuer(keystore=oauth_broker.home / "keystore.pem") as issuer:
        yield issuer


@pytest.fixture
def keys(oauth_broker, tls_issuer):
    return OAUTH | {
        "ca_file": oauth_broker.ca_file,
        "oauth_ca_file": oauth_broker.ca_file,
        "oauth_token_url": tls_issuer.url,
        "oauth_scope": "kafka other",
        "oauth_extensions": "logicalCluster=lkc-1,identityPoolId=pool-1",
    }


def test_a_worker_and_a_client_outlive_their_tokens(deploy, oauth_broker, tls_issuer, keys):
    tls_issuer.lifetime = 6
    section = "".join(f'{key} = "{value}"\n' for key, value in keys.items())
    deployment = deploy(small_models("m"), oauth_broker, kafka=section, partitions=1)
    address = oauth_broker.secure_address
    worker = deployment.start("--kafka", address, "--log-level", "debug")
    with connect(f"kafka://{address}?prefix={deployment.prefix}&{urlencode(keys)}") as client:
        client.add_many("m", [(i, add(i)["record"]) for i in range(5)])
        assert client.delete("m", 1).removed == 1
        time.sleep(tls_issuer.lifetime)  # every session so far has ended
        assert client.delete("m", 2).removed == 1
    log = worker.log.read_text()
    assert not any(secret in log for secret in ("PRIVATE", *tls_issuer.tokens))


def test_a_client_is_told_why_it_cannot_connect(oauth_broker, keys, monkeypatch):
    def failure(**changes):
        options = {key: value for key, value in (keys | changes).items() if value}
        url = f"kafka://{oauth_broker.secure_address}?{urlencode(options)}"
        with pytest.raises(UnlearndError) as raised, connect(url) as client:
            client.publish("m")
        return str(raised.value)

    assert "the broker refuses the token" in failure(oauth_scope="other")
    assert "give oauth_ca_file" in failure(oauth_ca_file=None)
    assert "no answer" in failure(oauth_token_url=f"http://127.0.0.1:{free_port()}/")
    monkeypatch.setenv("UNLEARND_KAFKA_CLIENT_SECRET", "PRIVATE but wrong")
    assert "invalid_client; check oauth_client_id" in (message := failure())
    assert "PRIVATE" not in message


def provider(options):
    return security_settings(parse_kafka_options(options))["sasl_oauth_token_provider"]


@pytest.fixture
def issuer():
    with Issuer(lifetime=100) as running:
        yield running


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0, time=lambda: clock.now)
    monkeypatch.setattr(tokens, "time", clock)
    return clock


async def test_connections_share_a_token_and_never_wait_for_its_successor(issuer, clock):
    source = provider(OAUTH | {"oauth_token_url": issuer.url})
    assert await asyncio.gather(*(source.token() for _ in range(20))) == issuer.tokens * 20
    clock.now += 60
    issuer.awake.clear()
    assert await source.token() == issuer.tokens[0]
    await asyncio.to_thread(eventually, lambda: issuer.requests == 2)
    issuer.awake.set()
    clock.now += 35
    assert await source.token() == issuer.tokens[1]
    assert issuer.requests == 2


async def test_an_issuers_outage_is_logged_once_and_passes(issuer, clock, caplog):
    source = provider(OAUTH | {"oauth_token_url": issuer.url})
    await source.token()
    source.hear(b"")
    issuer.answer = (503, "")
    for _ in range(2):
        clock.now += 100
        for _ in range(5):
            with pytest.raises(Unreachable, match="HTTP 503"):  # aiokafka retries only this kind
                await source.token()
    assert (issuer.requests, caplog.text.count("HTTP 503")) == (3, 1)
    issuer.answer = None
    clock.now += 100
    assert await source.token() == issuer.tokens[1]


async def test_a_token_that_the_broker_comes_to_refuse_is_replaced(issuer, clock):
    source = provider(OAUTH | {"oauth_token_url": issuer.url})
    await source.token()
    source.hear(b"")
    clock.now += 5
    with pytest.raises(Unreachable, match="refuses the token"):
        source.hear(b'{"status": "invalid_token"}')
    await source.token()
    await asyncio.to_thread(eventually, lambda: len(issuer.tokens) == 2)


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (400, '{"error": "invalid_scope", "error_description": "PRIVATE"}', "check oauth_scope"),
        (400, '{"error": "PRIVATE"}', "HTTP 400; check oauth_client_id"),
        (307, "PRIVATE", "HTTP 307; check oauth_token_url"),
        (200, "<html>PRIVATE", "not a token"),
        (200, '{"access_token": "PRIVATE\\u0001"}', "not a token"),
        (200, '{"access_token": "PRIVATE", "expires_in": 0}', "not a token"),
    ],
)
async def test_a_bad_answer_is_explained_and_not_repeated(issuer, status, body, cause):
    issuer.answer = (status, body)
    with pytest.raises(UnlearndError, match=cause) as raised:
        await provider(OAUTH | {"oauth_token_url": issuer.url}).token()
    assert "PRIVATE" not in str(raised.value)
    assert issuer.requests == 1


def test_extensions_are_given_to_the_broker():
    source = provider(OAUTH | {"oauth_extensions": "logicalCluster=lkc-1, identityPoolId=a=b"})
    assert source.extensions() == {"logicalCluster": "lkc-1", "identityPoolId": "a=b"}


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        (BEARER, "either oauth_token_url or"),
        (OAUTH | {"aws_region": "eu-west-1"}, "either oauth_token_url or"),
        (OAUTH | {"sasl_mechanism": "PLAIN"}, 'sasl_mechanism = "OAUTHBEARER"'),
        (OAUTH | {"security_protocol": "SSL"}, 'security_protocol = "SASL_SSL"'),
        (OAUTH | {"oauth_client_id": ""}, "needs oauth_client_id"),
        (OAUTH | {"oauth_token_url": "http://login.invalid/token"}, "https://"),
        (OAUTH | {"oauth_token_url": "https://[/"}, "https://"),
        (OAUTH | {"oauth_token_url": "https://me:PRIVATE@127.0.0.1/"}, "no login"),
        (OAUTH | {"oauth_extensions": "logicalCluster"}, "oauth_extensions"),
        (OAUTH | {"oauth_extensions": "auth=x"}, "oauth_extensions"),
        (OAUTH | {"oauth_ca_file": "absent.pem"}, "oauth_ca_file"),
        (BEARER | {"aws_region": "Ireland"}, "name of a region"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_connection(options, fix):
    with pytest.raises(ConfigError, match=fix) as raised:
        provider(options)
    assert "PRIVATE" not in str(raised.value)


async def test_msk_gets_a_signed_request_for_a_token(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "DUMMY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    token = await provider(BEARER | {"aws_region": "eu-west-1"}).token()
    query = dict(parse_qsl(urlsplit(base64.urlsafe_b64decode(token + "==").decode()).query))
    assert query["Action"] == "kafka-cluster:Connect"
    key, _, region, service, _ = query["X-Amz-Credential"].split("/")
    assert (key, region, service) == ("DUMMY", "eu-west-1", "kafka-cluster")


async def test_msk_names_what_it_lacks(monkeypatch):
    with pytest.raises(UnlearndError, match="give this process AWS credentials"):
        await provider(BEARER | {"aws_region": "eu-west-1"}).token()
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer.MSKAuthTokenProvider", None)
    with pytest.raises(ConfigError, match=r"unlearnd\[msk\]"):
        provider(BEARER | {"aws_region": "eu-west-1"})
