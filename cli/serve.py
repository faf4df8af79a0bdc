"""`unlearnd serve`"""

import logging
import os
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import click

from unlearnd.cli.options import DATA, FILE, FOLDER, config_option
from unlearnd.cli.running import run_service, start_logging
from unlearnd.client.config_file import load_config
from unlearnd.learning.families import advice
from unlearnd.schemas.errors import ConfigError
from unlearnd.workers.embedded import embedded_service
from unlearnd.workers.kafka.worker import kafka_service
from unlearnd.workers.server import serving
from unlearnd.workers.service import Service
from unlearnd.workers.tokens import Tokens

log = logging.getLogger("unlearnd")


@click.command(context_settings={"show_default": True})
@config_option
@click.option(
    "--data",
    type=FOLDER,
    default=DATA,
    help="Where the embedded service keeps its journal.",
)
@click.option(
    "--secrets",
    type=FILE,
    envvar="UNLEARND_SECRETS",
    help="The secrets file. The embedded service makes its own, under --data.",
)
@click.option("--host", default="127.0.0.1", help="Any other than loopback needs a token.")
@click.option(
    "--tokens",
    type=FILE,
    envvar="UNLEARND_TOKENS",
    help="Let in the named tokens of this file, and nobody without a token.",
)
@click.option("--port", type=click.IntRange(0, 65535), metavar="PORT", default=8350)
@click.option("--kafka", metavar="HOST:PORT", envvar="UNLEARND_KAFKA", help="Be a Kafka worker.")
@click.option(
    "--skip-lost-events",
    is_flag=True,
    help="After restoring the journal topic from a backup: go on from the oldest event there is.",
)
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text")
@click.option("--log-level", type=click.Choice(["debug", "info", "warning"]), default="info")
def serve(
    config_file: Path,
    data: Path,
    secrets: Path | None,
    host: str,
    tokens: Path | None,
    port: int,
    kafka: str | None,
    skip_lost_events: bool,
    log_format: str,
    log_level: str,
) -> None:
    """Run the service: embedded, or as one of any number of Kafka workers."""
    config = load_config(config_file)
    if not config.models:
        raise ConfigError(f"{config_file} has no [models.NAME] section; `unlearnd init` makes one")
    if brokers := kafka or config.kafka.brokers:
        service = kafka_service(config.on_kafka(brokers), secrets, skip_lost_events)
    else:
        service = embedded_service(config, data, secrets)
    start_logging(log_level, as_json=log_format == "json")
    run_service(_run(service, host, port, Tokens(tokens) if tokens else None))


async def _run(
    start: AbstractAsyncContextManager[Service], host: str, port: int, tokens: Tokens | None
) -> None:
    token = os.environ.get("UNLEARND_TOKEN") or None
    async with serving(start, host, port, token, tokens) as (service, url):
        models = ", ".join(service.settings.config.models)
        log.info("serving %s at %s (%s)", models, url, service.mode)
        for line in advice(service.settings.config):
            log.warning("%s", line)
        await service.run()
