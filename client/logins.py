"""HTTP sessions that log in to another service, such as a registry or an issuer of tokens."""

import ipaddress
from collections.abc import Mapping

import aiohttp


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def session_with_login(headers: Mapping[str, str], secure: bool) -> aiohttp.ClientSession:
    """Only HTTPS goes through the environment's proxy, which could read plain HTTP.

    The headers are set last, because aiohttp raises if they meet a login from `.netrc`.
    """

    async def log_in(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        request.headers.update(headers)
        return await send(request)

    return aiohttp.ClientSession(trust_env=secure, middlewares=[log_in])
