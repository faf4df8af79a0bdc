"""Who may use the HTTP routes, and how they say no."""

import hmac
from collections.abc import Sequence

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from unlearnd.client.errors import CatchingUp
from unlearnd.client.logins import is_loopback
from unlearnd.schemas.access import SHARED_TOKEN, Caller, Role
from unlearnd.schemas.errors import StorageError, UnlearndError
from unlearnd.workers.routes import route_of
from unlearnd.workers.tokens import Tokens

CALLER = web.RequestKey("caller", Caller)


class Refusal(UnlearndError):
    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


def too_large(limit: int) -> Refusal:
    return Refusal(413, f"a body may take {limit:,} bytes, packed or unpacked; send it in parts")


def forbidden(caller: Caller, what: str, roles: Sequence[Role]) -> Refusal:
    needed = " or ".join([*roles, "admin"])
    text = f"{what} needs the role {needed}, and the token {caller.name!r} has {caller.role}"
    return Refusal(403, text, code="forbidden")


def access_guard(token: str | None, tokens: Tokens | None) -> Middleware:
    """`token` is an admin's. With neither, whoever reaches loopback is an admin."""

    def identify(request: web.Request) -> Caller:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            if token and hmac.compare_digest(given.encode(errors="replace"), token.encode()):
                return Caller(SHARED_TOKEN, "admin")
            if tokens and (named := tokens.caller(given)):
                return named
        cause = "the token is unknown or revoked" if given else "a bearer token is needed"
        raise Refusal(401, f"{cause}; clients take it from UNLEARND_TOKEN")

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        route = route_of(request.match_info.handler)
        if token is None and tokens is None:
            _refuse_other_sites(request)
            request[CALLER] = Caller(None, "admin")
        elif not (route and route.public):
            request[CALLER] = caller = identify(request)
            roles = route.roles if route else ()
            if not (caller.has(*roles) or request.match_info.http_exception):
                raise forbidden(caller, "this route", roles)
        return await handler(request)

    return guard


def _refuse_other_sites(request: web.Request) -> None:
    """A page in the operator's browser can reach loopback, directly or by rebinding its name."""
    if not is_loopback(request.url.host or ""):
        raise Refusal(
            403, "without UNLEARND_TOKEN or --tokens, this service answers only as localhost"
        )
    origin = request.headers.get("Origin")
    if origin is not None and origin != f"http://{request.host}":
        raise Refusal(403, "pages of other sites may not use this service")


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    code = None
    try:
        return await handler(request)
    except Refusal as error:
        status, message, code = error.status, str(error), error.code
    except CatchingUp as error:
        status, message, code = 503, str(error), "catching_up"
    except StorageError as error:
        status, message = 507, str(error)
    except (UnlearndError, ConnectionError, TimeoutError) as error:
        status, message = 503, str(error) or "timed out; try again"
    except web.HTTPClientError as error:
        status, message = error.status, error.reason
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return web.json_response({"error": message, "code": code}, status=status, headers=headers)
