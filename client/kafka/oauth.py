"""Where OAUTHBEARER's tokens come from: an OAuth server, or AWS's signer for MSK."""

import asyncio
import os
import re
import ssl
import time
from typing import Annotated
from urllib.parse import quote_plus

import aiohttp
import msgspec
from yarl import URL

from unlearnd.client.kafka.tokens import Fetch, NoToken, Tokens
from unlearnd.client.logins import is_loopback, session_with_login
from unlearnd.schemas.config import KafkaConfig
from unlearnd.schemas.errors import ConfigError

_SECRET = "UNLEARND_KAFKA_CLIENT_SECRET"
_TIMEOUT = 10.0
_LONGEST_ANSWER = 2**20
_EXTENSION = re.compile(r"(?!auth=)([A-Za-z]+)=([ -~]+)")  # RFC 7628, section 3.1
_CHECK_CLIENT = f"check oauth_client_id and {_SECRET}"
_ALLOW_GRANT = "allow this client the client_credentials grant"
# The errors of RFC 6749, section 5.2. We repeat nothing else of an answer, which could quote us.
_FIXES = {
    "invalid_client": _CHECK_CLIENT,
    "invalid_scope": "check oauth_scope",
    "invalid_request": "check oauth_scope and oauth_token_url",
    "unauthorized_client": _ALLOW_GRANT,
    "unsupported_grant_type": _ALLOW_GRANT,
}


def token_provider(config: KafkaConfig) -> Tokens:
    if bool(config.aws_region) == bool(config.oauth_token_url):
        raise ConfigError("kafka: OAUTHBEARER needs either oauth_token_url or, on MSK, aws_region")
    fetch = _aws_signer(config.aws_region) if config.aws_region else _OAuthClient(config).fetch
    return Tokens(fetch, _extensions(config.oauth_extensions))


class _Grant(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z")]
    expires_in: Annotated[float, msgspec.Meta(gt=0)] = 60.0  # a server need not say


class _Refusal(msgspec.Struct):
    error: str


class _OAuthClient:
    """The client credentials grant of RFC 6749."""

    def __init__(self, config: KafkaConfig) -> None:
        self._url = _token_url(config.oauth_token_url or "")
        secret = os.environ.get(_SECRET)
        if not (config.oauth_client_id and secret):
            raise ConfigError(f"kafka: oauth_token_url needs oauth_client_id and {_SECRET}")
        user, password = quote_plus(config.oauth_client_id), quote_plus(os.fsencode(secret))
        login = aiohttp.encode_basic_auth(user, password)
        self._headers = {"Authorization": login, "Accept": "application/json"}
        scope = {"scope": config.oauth_scope} if config.oauth_scope else {}
        self._form = {"grant_type": "client_credentials", **scope}
        try:
            self._tls = ssl.create_default_context(cafile=config.oauth_ca_file)
        except OSError as error:
            raise ConfigError(f"kafka: cannot load oauth_ca_file: {error}") from None

    async def fetch(self) -> tuple[str, float]:
        try:
            status, body = await self._ask()
        except aiohttp.ClientSSLError:
            raise self._failure("TLS failed; for a private CA, give oauth_ca_file") from None
        except (aiohttp.ClientError, OSError) as error:
            cause = f"no answer ({type(error).__name__}); check oauth_token_url and the network"
            raise self._failure(cause) from None
        if status != 200:
            raise self._failure(_explain(status, body))
        try:
            grant = msgspec.json.decode(body, type=_Grant, strict=False)  # some quote the number
        except ValueError:
            raise self._failure("its answer is not a token; check oauth_token_url") from None
        return grant.access_token, grant.expires_in

    async def _ask(self) -> tuple[int, bytes]:
        async with (
            asyncio.timeout(_TIMEOUT),
            session_with_login(self._headers, self._url.scheme == "https") as session,
            session.post(
                self._url, data=self._form, ssl=self._tls, allow_redirects=False
            ) as response,
        ):
            body = b""
            while len(body) < _LONGEST_ANSWER and (chunk := await response.content.readany()):
                body += chunk
            return response.status, body

    def _failure(self, cause: str) -> NoToken:
        return NoToken(f"cannot get a token for Kafka from {self._url.origin()}: {cause}")


def _explain(status: int, body: bytes) -> str:
    try:
        error = msgspec.json.decode(body, type=_Refusal).error
        return f"HTTP {status}, {error}; {_FIXES[error]}"
    except (ValueError, KeyError):
        fix = _CHECK_CLIENT if status in (400, 401, 403) else "check oauth_token_url and the server"
        return f"HTTP {status}; {fix}"


def _token_url(text: str) -> URL:
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if not url.host or url.scheme not in ("https", "http" if is_loopback(url.host) else "https"):
        raise ConfigError("kafka: oauth_token_url must be an https:// URL; the secret goes there")
    if url.user or url.password:
        raise ConfigError(f"kafka: oauth_token_url must hold no login; use {_SECRET}")
    return url


def _extensions(text: str | None) -> dict[str, str]:
    extensions = {}
    for pair in text.split(",") if text else ():
        if not (match := _EXTENSION.fullmatch(pair.strip())):
            raise ConfigError(
                'kafka: oauth_extensions must be like "logicalCluster=lkc-1,identityPoolId=pool-1",'
                ' with names of letters only, other than "auth"'
            )
        extensions[match[1]] = match[2]
    return extensions


def _aws_signer(region: str) -> Fetch:
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
    except ImportError:
        raise ConfigError("kafka: aws_region needs `pip install 'unlearnd[msk]'`") from None
    if not re.fullmatch(r"[a-z]+(-[a-z]+)+-[0-9]+", region):
        raise ConfigError('kafka: aws_region must be the name of a region, such as "eu-west-1"')

    async def fetch() -> tuple[str, float]:
        try:
            token, expires_ms = await asyncio.to_thread(generate_auth_token, region)
        except Exception as error:  # with no credentials it is an AttributeError
            raise NoToken(
                f"cannot sign a token for MSK ({type(error).__name__}); give this process AWS "
                "credentials, by a role, AWS_PROFILE, or AWS_ACCESS_KEY_ID and its secret"
            ) from None
        # A role's credentials can run out before the token says that it does.
        return token, min(expires_ms / 1000 - time.time(), 120)

    return fetch
