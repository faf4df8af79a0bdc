"""`unlearnd replay`"""

import hashlib
import time
from pathlib import Path
from typing import BinaryIO

import click
import msgspec

from unlearnd.cli.options import config_option
from unlearnd.cli.terminal import say
from unlearnd.client.config_file import load_config
from unlearnd.engine import replay as engine
from unlearnd.engine.settings import ServiceSettings
from unlearnd.engine.shard import Shard
from unlearnd.learning.families import advice
from unlearnd.schemas.events import new_request, split_body
from unlearnd.schemas.signing import Keyring, Secrets


@click.command()
@click.argument("file", metavar="EVENTS", type=click.File("rb"))
@config_option
@click.option(
    "--seed",
    type=click.IntRange(0),
    metavar="N",
    help="Repeatable noise. It voids the guarantee, and outputs say `certified: false`.",
)
def replay(file: BinaryIO, config_file: Path, seed: int | None) -> None:
    """Run a log of JSON events in memory, and print the outputs as JSON lines.

    A rejection's offset is its event's place in the log, from 0. Receipts are signed with a
    throwaway key.
    """
    secrets = Secrets.generate()
    if seed is not None:
        secrets = msgspec.structs.replace(secrets, hash_key=hashlib.sha256(b"%d" % seed).digest())
    now = time.time()
    shard = Shard(
        ServiceSettings(load_config(config_file), Keyring(secrets), new_request, seed), {}, now
    )
    for line in advice(shard.settings.config):
        say(f"Warning: {line}")
    for output in engine.replay(shard, split_body(file.read()), now):
        click.echo(output.data)
