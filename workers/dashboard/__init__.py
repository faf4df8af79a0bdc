"""The built-in dashboard."""

from aiohttp import web

from unlearnd.workers.service import Service


def install(app: web.Application, service: Service) -> None:
    """Add the dashboard's routes."""
