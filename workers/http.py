"""The HTTP routes, the same in both modes."""

import asyncio
from collections.abc import Sequence

import msgspec
from aiohttp import web

from unlearnd.engine.plain_json import plain_array
from unlearnd.schemas.access import ROLES, Caller
from unlearnd.schemas.config import ModelConfig
from unlearnd.schemas.events import MAX_MESSAGE_EVENTS, BadEvent, Event, split_body
from unlearnd.schemas.outputs import Ensemble, Version
from unlearnd.schemas.signing import PublicKeys
from unlearnd.schemas.status import (
    MAX_BODY_BYTES,
    MAX_PREDICTIONS,
    Ack,
    ModelStatus,
    Position,
    Predictions,
    Status,
    ToPredict,
)
from unlearnd.schemas.times import spell
from unlearnd.streams.metrics import Metrics
from unlearnd.workers import dashboard
from unlearnd.workers.compression import unpack
from unlearnd.workers.desk_routes import DeskRoutes
from unlearnd.workers.guards import CALLER, Refusal, access_guard, errors_as_json
from unlearnd.workers.openapi import OpenApi
from unlearnd.workers.permissions import as_sent_by
from unlearnd.workers.predictions import Served
from unlearnd.workers.routes import Route, add_routes, json_answer
from unlearnd.workers.service import Service
from unlearnd.workers.tokens import Tokens
from unlearnd.workers.uploads import Uploads

_BODIES_AT_ONCE = 8  # a body's events and their rejections take far more memory than it does
_PREDICTIONS_WAITING = 64


def web_app(service: Service, token: str | None, tokens: Tokens | None = None) -> web.Application:
    app = web.Application(middlewares=[errors_as_json, access_guard(token, tokens)])
    uploads = Uploads()
    add_routes(app, _Routes(service, uploads))
    add_routes(app, DeskRoutes(service, uploads))
    add_routes(app, OpenApi(app))
    dashboard.install(app, service)
    return app


class _Routes:
    def __init__(self, service: Service, uploads: Uploads) -> None:
        self._service = service
        self._catalog = service.catalog
        self._uploads = uploads
        self._intake = asyncio.Semaphore(_BODIES_AT_ONCE)
        self._predictions = asyncio.Semaphore(_PREDICTIONS_WAITING)
        self._metrics = Metrics(service.agents, service.obstacles)

    @Route("POST", "/v1/events", Ack, ("producer", "officer"), body=Event | list[Event])
    async def events(self, request: web.Request) -> web.Response:
        """Make events durable. A bad one is rejected, and the others are applied."""
        async with self._uploads.receive(request, MAX_BODY_BYTES) as body, self._intake:
            try:
                events = self._events_in(unpack(request, body, MAX_BODY_BYTES))
            except BadEvent as error:
                raise Refusal(413, str(error)) from None
            return json_answer(await self._service.accept(as_sent_by(request[CALLER], events)))

    @Route("GET", "/v1/models", list[ModelStatus], ("monitor",))
    async def models(self, request: web.Request) -> web.Response:
        """The state of every model."""
        return json_answer((await self._service.status()).models)

    @Route("GET", "/v1/models/{name}", Version | Ensemble, ("consumer",), tagged=True)
    async def model(self, request: web.Request) -> web.Response:
        """A model's latest version, byte for byte."""
        latest = await self._latest(request.match_info["name"])
        known = any(tag.value in (latest.etag, "*") for tag in request.if_none_match or ())
        response = web.Response(status=304) if known else json_answer(msgspec.Raw(latest.data))
        response.etag = latest.etag
        response.headers["Cache-Control"] = "no-cache"  # a proxy must not serve an old version
        return response

    @Route("GET", "/v1/models/{name}/position", Position, ("consumer", "producer"))
    async def position(self, request: web.Request) -> web.Response:
        """How far the latest version has read, so that a producer can wait for its load."""
        latest = await self._latest(request.match_info["name"])
        return json_answer(msgspec.json.decode(latest.data, type=Position))

    @Route("POST", "/v1/models/{name}/predict", Predictions, ("consumer",), body=ToPredict)
    async def predict(self, request: web.Request) -> web.Response:
        """Predict from a model's latest version."""
        what = f"an object with up to {MAX_PREDICTIONS:,} `records`"
        asked = await self._uploads.question(request, ToPredict, what)
        if self._predictions.locked():
            raise Refusal(503, "too many predictions are waiting; send this again")
        async with self._predictions:
            latest = await self._latest(request.match_info["name"])
            return json_answer(await latest.predict(asked.records))

    @Route("GET", "/v1/models/{name}/config", ModelConfig, ("consumer", "producer"))
    async def model_config(self, request: web.Request) -> web.Response:
        """A model's section of the config."""
        self._require_model(name := request.match_info["name"])
        return json_answer(self._service.settings.config.models[name])

    @Route("GET", "/v1/caller", Caller, ROLES)
    async def caller(self, request: web.Request) -> web.Response:
        """The name and role of the token that asks."""
        return json_answer(request[CALLER])

    @Route("GET", "/v1/status", Status, ("monitor",))
    async def status(self, request: web.Request) -> web.Response:
        """The state of every model, and what erasure has to wait for."""
        return json_answer(await self._service.status())

    @Route("GET", "/v1/keys", PublicKeys, ROLES)
    async def keys(self, request: web.Request) -> web.Response:
        """The public keys that verify receipts and statements."""
        return json_answer(self._service.settings.keyring.public_keys)

    @Route("GET", "/metrics", "text/plain", ("monitor",))
    async def metrics(self, request: web.Request) -> web.Response:
        """The metrics, for Prometheus."""
        content_type = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=await self._metrics.scrape(), headers=content_type)

    @Route("GET", "/healthz", dict[str, bool], public=True)
    async def health(self, request: web.Request) -> web.Response:
        """Fails when work has stalled."""
        if self._service.stalled:
            waited = self._service.agents.watchdog.longest_wait
            raise Refusal(503, f"work has waited {spell(waited)} with no progress")
        return json_answer({"healthy": True})

    @Route("GET", "/readyz", dict[str, bool], public=True)
    async def readiness(self, request: web.Request) -> web.Response:
        """Succeeds once the models are restored."""
        if not self._service.ready():
            raise Refusal(503, "still joining the group, or restoring its models")
        await self._service.settle()
        return json_answer({"ready": True})

    def _events_in(self, body: bytes) -> Sequence[bytes]:
        return plain_array(body, self._service.decoders) or split_body(body, MAX_MESSAGE_EVENTS)

    async def _latest(self, name: str) -> Served:
        await self._service.settle()  # a version that may be out of date is no answer
        if latest := self._catalog.served(name, self._service.parts_of(name)):
            return latest
        if name not in self._service.settings.sections:
            self._require_model(name)
        raise Refusal(404, f"{name!r} has no release yet", code="no_release")

    def _require_model(self, name: str) -> None:
        if name not in (models := self._service.settings.config.models):
            known = ", ".join(models) or "none"
            raise Refusal(404, f"there is no model {name!r}; the service has {known}")
