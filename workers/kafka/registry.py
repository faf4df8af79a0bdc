"""Fetches a feed's Avro schemas from a Confluent-style Schema Registry."""

import asyncio
import os
import ssl
from base64 import b64encode
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from unlearnd.client.logins import is_loopback, session_with_login
from unlearnd.schemas.config import Source
from unlearnd.schemas.errors import ConfigError
from unlearnd.streams.debezium import Decoder, Unreadable

_USER, _PASSWORD = "UNLEARND_REGISTRY_USER", "UNLEARND_REGISTRY_PASSWORD"
_KEY_PASSWORD = "UNLEARND_REGISTRY_KEY_PASSWORD"
_TIMEOUT = 10.0  # for one request
_CHECK_URL = "check that source.registry is the connector's registry"
_FIXES = {
    401: f"check {_USER} and {_PASSWORD}",
    403: f"let {_USER} read the topic's subjects",
    404: f"{_CHECK_URL}, or restore the schema under its id",
}


class Outage(Unreadable):
    """The registry's trouble is of a kind that passes."""


class _Reference(msgspec.Struct, frozen=True):
    subject: str
    version: int


class _Entry(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None  # registries leave it out for Avro
    references: list[_Reference] | None = None


class Registry:
    """Its errors repeat nothing of an answer but the status, since the rest could quote us."""

    def __init__(self, model: str, source: Source) -> None:
        where = f"models.{model}.source"
        try:
            from unlearnd.streams.debezium.avro import AvroDecoder
        except ImportError:
            raise ConfigError(f"{where}: registry needs `pip install 'unlearnd[avro]'`") from None
        try:
            self._url = URL(source.registry or "")
        except ValueError:
            raise ConfigError(f"{where}: registry has no valid host or port") from None
        self._parse = AvroDecoder
        self._headers = _login(where, self._url)
        self._tls = _tls(where, source)

    async def decoder(self, id: int) -> Decoder:
        """Raises `Unreadable` even for an unknown id: the registry may lag, or be the wrong one."""
        async with session_with_login(self._headers, self._url.scheme == "https") as session:
            entry = await self._get(session, id, f"schemas/ids/{id}")
            references = await self._references(session, id, entry, set())
        try:
            return self._parse(entry.schema, references)
        except ValueError:
            raise Unreadable(self._failure(id, f"it is not valid Avro; {_CHECK_URL}")) from None

    async def _references(
        self, session: aiohttp.ClientSession, id: int, entry: _Entry, seen: set[_Reference]
    ) -> list[str]:
        schemas = []
        for reference in entry.references or ():
            if reference not in seen:
                seen.add(reference)
                subject = quote(reference.subject, safe="")
                # Old messages still need a version that has since been deleted.
                path = f"subjects/{subject}/versions/{reference.version}?deleted=true"
                found = await self._get(session, id, path)
                schemas += [*await self._references(session, id, found, seen), found.schema]
        return schemas

    async def _get(self, session: aiohttp.ClientSession, id: int, path: str) -> _Entry:
        url = URL(f"{str(self._url).rstrip('/')}/{path}", encoded=True)
        try:
            async with (
                asyncio.timeout(_TIMEOUT),
                session.get(url, ssl=self._tls, allow_redirects=False) as response,
            ):
                status, body = response.status, await response.read()
        except aiohttp.ClientSSLError:
            cause = "TLS failed; check source.registry_ca_file and source.registry_cert_file"
            raise Unreadable(self._failure(id, cause)) from None
        except (aiohttp.ClientError, OSError) as error:
            cause = f"no answer ({type(error).__name__}); check source.registry and the network"
            if url.scheme == "https":  # TLS 1.3 refuses a certificate after its handshake
                cause += ", and source.registry_cert_file if it needs one"
            raise Outage(self._failure(id, cause)) from None
        if status >= 500 or status in (408, 429):
            raise Outage(self._failure(id, f"HTTP {status}; check the registry's health"))
        if status != 200:
            raise Unreadable(self._failure(id, f"HTTP {status}; {_FIXES.get(status, _CHECK_URL)}"))
        try:
            entry = msgspec.json.decode(body, type=_Entry)
        except ValueError:
            raise Unreadable(self._failure(id, f"its answer is no schema; {_CHECK_URL}")) from None
        if entry.schema_type not in (None, "AVRO"):
            cause = "it is not Avro; have the connector use AvroConverter or JsonConverter"
            raise Unreadable(self._failure(id, cause))
        return entry

    def _failure(self, id: int, cause: str) -> str:
        return f"cannot get the schema {id} from {self._url.origin()}: {cause}"


def _login(where: str, url: URL) -> dict[str, str]:
    user, password = os.environ.get(_USER), os.environ.get(_PASSWORD)
    if not (user or password):
        return {}
    if not (user and password):
        raise ConfigError(f"{where}: the registry's login needs both {_USER} and {_PASSWORD}")
    if url.scheme != "https" and not is_loopback(url.host or ""):
        raise ConfigError(f"{where}: registry must be an https:// URL; {_PASSWORD} goes there")
    return {"Authorization": f"Basic {b64encode(os.fsencode(f'{user}:{password}')).decode()}"}


def _tls(where: str, source: Source) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=source.registry_ca_file)
        if source.registry_cert_file:
            password = os.environ.get(_KEY_PASSWORD, "")  # with None, OpenSSL would prompt
            context.load_cert_chain(source.registry_cert_file, source.registry_key_file, password)
    except OSError as error:  # which an SSLError is too
        raise ConfigError(
            f"{where}: cannot load registry_ca_file, registry_cert_file or registry_key_file, "
            f"whose password is {_KEY_PASSWORD}: {error}"
        ) from None
    return context
