"""Options and output that several commands share."""

import functools
import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from unlearnd.cli.terminal import say
from unlearnd.schemas.config import ModelConfig
from unlearnd.schemas.errors import ConfigError, StorageError
from unlearnd.schemas.outputs import Receipt, Statement, as_published

if TYPE_CHECKING:
    from unlearnd.client import Client

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
DATA = "unlearnd-data"  # the embedded service's directory, by default

config_option = click.option(
    "--config",
    "config_file",
    type=FILE,
    default="unlearnd.toml",
    envvar="UNLEARND_CONFIG",
    show_default=True,
    help="The config file.",
)
config_for_kafka = click.option(
    "--config", type=FILE, help="The service's config. Needed with kafka://."
)
request_option = click.option(
    "--request", help="Your name for it, such as a ticket.  [default: random]"
)
since_option = click.option(
    "--since", metavar="TIME", help="Received at or after this ISO 8601 time or date (UTC)."
)
until_option = click.option(
    "--until", metavar="TIME", help="Received before this time, or up to the end of this date."
)
page_option = click.option(
    "-o", "--output", type=FILE, metavar="FILE.html", help="Also write a page with plots."
)


def service(command: Callable[..., None]) -> Callable[..., None]:
    """Add --url and --timeout, and pass the command a connected `client`."""

    @click.option(
        "--url",
        metavar="URL",
        help="http://HOST:PORT or kafka://HOST:PORT.  "
        "[default: $UNLEARND_URL, or http://127.0.0.1:8350]",
    )
    @click.option(
        "--timeout",
        type=click.FloatRange(0, min_open=True),
        metavar="SECONDS",
        default=120,
        show_default=True,
        help="How long to wait for an answer.",
    )
    @functools.wraps(command)
    def connected(url: str | None, timeout: float, **arguments: Any) -> None:
        from unlearnd.client import connect  # slow, and not needed for --help

        logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # our errors say it better
        with connect(url, timeout=timeout) as client:
            command(client=client, **arguments)

    return connected


def model_config(client: "Client", model: str, file: Path | None) -> ModelConfig:
    from unlearnd.client.config_file import load_model

    if not file and client.url.startswith("kafka://"):
        raise ConfigError("with kafka://, give the service's config with --config FILE")
    return load_model(file, model) if file else client.describe(model)


def check_output(
    path: Path, endings: tuple[str, ...], option: str, not_over: Path | None = None
) -> None:
    """Before any work, and so that a slip of the hand cannot overwrite the data."""
    if path.suffix.lower() not in endings:
        raise click.BadParameter(f"its name must end in {' or '.join(endings)}", param_hint=option)
    if not_over and path.resolve() == not_over.resolve():
        raise click.BadParameter("that would overwrite the list", param_hint=option)
    if not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {path.parent}", param_hint=option)


def write_output(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8", newline="")
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from None
    say(f"Wrote {path}.")


def print_signed(documents: Iterable[Receipt | Statement]) -> None:
    for document in documents:
        click.echo(as_published(document))
