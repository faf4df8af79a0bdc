"""Keeps one token fresh for all of a cluster's connections. It reaches into aiokafka 0.14."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from aiokafka import conn
from aiokafka.abc import AbstractTokenProvider

from unlearnd.client.errors import Unreachable
from unlearnd.schemas.errors import UnlearndError

log = logging.getLogger("unlearnd")

Fetch = Callable[[], Awaitable[tuple[str, float]]]  # gives a token, and its lifetime in seconds
_RETRY_AFTER = 2.0  # seconds; every connection retries, and the issuer must not feel that
_REFUSED = (
    "the broker refuses the token; check oauth_scope and oauth_extensions, and the issuer and "
    "audience that the cluster trusts"
)


class NoToken(UnlearndError):
    """Its message holds neither a secret nor a token."""


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Past half of a token's life, the next is fetched while connections still use the old one."""

    def __init__(self, fetch: Fetch, extensions: Mapping[str, str]) -> None:
        self._fetch = fetch
        self._extensions = extensions
        self._token = ""
        self._trouble = ""
        self._ever_accepted = False
        self._logged = ""
        self._fetched_at = 0.0
        self._renew_at = 0.0
        self._usable_until = 0.0
        self._renewing: asyncio.Task[None] | None = None

    def extensions(self) -> Mapping[str, str]:
        return self._extensions

    async def token(self) -> str:
        if self._renewing is None and time.time() >= self._renew_at:
            self._renewing = asyncio.create_task(self._renew())
        if time.time() < self._usable_until:
            return self._token
        if self._renewing:
            await asyncio.shield(self._renewing)  # other connections wait for it too
        if not self._trouble:
            return self._token
        raise self._failure(self._trouble)

    def hear(self, objection: bytes | None) -> None:
        """Take the broker's answer to a token, which is empty if it is accepted."""
        if objection:  # its signing key may have been withdrawn, so the next may do
            self._renew_at = min(self._renew_at, self._fetched_at + _RETRY_AFTER)
            raise self._failure(_REFUSED)
        self._ever_accepted = True
        if not self._trouble:
            self._logged = ""

    def _failure(self, cause: str) -> UnlearndError:
        """aiokafka hides a ConnectionError and tries again, while any other ends its task.

        Until a token is accepted, that task is a client's start, and the caller gets the cause.
        """
        if not self._ever_accepted:
            return NoToken(cause)
        self._warn(cause)
        return Unreachable(cause)

    def _warn(self, cause: str) -> None:
        if self._ever_accepted and cause != self._logged:
            self._logged = cause
            log.warning("%s", cause)

    async def _renew(self) -> None:
        asked = time.time()
        try:
            self._token, lifetime = await self._fetch()
        except NoToken as error:
            self._warn(str(error))
            self._trouble, self._renew_at = str(error), time.time() + _RETRY_AFTER
        else:
            self._trouble, self._fetched_at = "", asked
            self._renew_at, self._usable_until = asked + lifetime / 2, asked + lifetime * 0.8
        finally:
            self._renewing = None


class _Authenticator(conn.OAuthAuthenticator):  # type: ignore[misc]
    """aiokafka takes a refusal for success, and then spins on a cluster with no brokers."""

    async def step(self, payload: bytes | None) -> Any:
        if self._token_sent and isinstance(tokens := self._sasl_oauth_token_provider, Tokens):
            tokens.hear(payload)
        return await super().step(payload)


conn.OAuthAuthenticator = _Authenticator
