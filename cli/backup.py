"""`unlearnd backup`"""

import os
import signal
from contextlib import suppress
from pathlib import Path

import click
from click.core import ParameterSource

from unlearnd.cli.options import DATA, FILE, FOLDER, config_option
from unlearnd.cli.terminal import say
from unlearnd.client.config_file import load_config
from unlearnd.schemas.errors import ConfigError, UnlearndError
from unlearnd.workers.storage.backup import back_up


@click.command(context_settings={"show_default": True})
@click.argument("file", type=FILE)
@click.option("--data", type=FOLDER, default=DATA, help="The embedded service's data directory.")
@config_option
@click.option("--force", is_flag=True, help="Replace FILE, once the new copy is whole.")
@click.pass_context
def backup(context: click.Context, file: Path, data: Path, config_file: Path, force: bool) -> None:
    """Copy the embedded service's journal to FILE, while it runs or while it is stopped.

    The copy is of one moment, and is checked before it gets its name.
    """
    # A directory left from before a move to Kafka must not be taken for the service's.
    if context.get_parameter_source("data") is ParameterSource.DEFAULT and _on_kafka(config_file):
        raise UnlearndError(
            "backup is for the embedded service, and this one runs on Kafka: stop the workers and "
            "copy the journal, models and receipts topics. To copy a data directory, give --data"
        )
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no draft is left
    try:
        back_up(data, file, replace=force)
    finally:
        signal.signal(signal.SIGTERM, earlier)
    say(
        f"Wrote {file} ({file.stat().st_size:,} bytes). A restore also needs the secrets file, and "
        "the receipts of later deletions."
    )


def _on_kafka(config_file: Path) -> bool:
    if os.environ.get("UNLEARND_KAFKA") or os.environ.get("UNLEARND_URL", "").startswith("kafka:"):
        return True
    with suppress(ConfigError):  # a backup needs no config
        return bool(load_config(config_file).kafka.brokers)
    return False
