"""`unlearnd secrets`"""

from pathlib import Path

import click
import msgspec

from unlearnd.cli.options import FILE
from unlearnd.cli.terminal import say
from unlearnd.schemas.signing import Keyring
from unlearnd.workers.secrets_file import create_secrets, read_secrets, write_secrets


@click.group()
def secrets() -> None:
    """Manage the file that holds the hash key and the signing key."""


@secrets.command()
@click.argument("file", type=FILE)
def new(file: Path) -> None:
    """Make a secrets file for a new deployment."""
    create_secrets(file)
    say(f"Wrote {file}. Back it up: without its hash key, no journal can be used.")


@secrets.command()
@click.argument("file", type=FILE)
def rotate(file: Path) -> None:
    """Replace the signing key. Receipts signed with earlier keys still verify."""
    write_secrets(file, rotated := read_secrets(file).rotated())
    say(f"The new key is {Keyring(rotated).key_id}. Restart each worker to use it.")


@secrets.command()
@click.argument("file", type=FILE)
def public(file: Path) -> None:
    """Print the public keys, for `unlearnd verify --key`."""
    click.echo(msgspec.json.encode(Keyring(read_secrets(file)).public_keys))
