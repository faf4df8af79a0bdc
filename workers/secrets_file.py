"""The secrets file on disk."""

import os
import tempfile
from pathlib import Path

import msgspec

from unlearnd.schemas.errors import StorageError
from unlearnd.schemas.signing import SECRETS_FORMAT, Keyring, Secrets


def read_secrets(path: Path) -> Secrets:
    try:
        secrets = msgspec.json.decode(path.read_bytes(), type=Secrets)
        Keyring(secrets)
    except OSError as error:
        raise StorageError(f"cannot read the secrets file {path}: {error.strerror}") from None
    except (msgspec.DecodeError, ValueError):
        raise StorageError(f"{path} is not a file made by `unlearnd secrets new`") from None
    if secrets.format > SECRETS_FORMAT:
        raise StorageError(f"{path} has a format newer than ours; upgrade unlearnd")
    return secrets


def create_secrets(path: Path) -> Secrets:
    if path.exists():
        raise StorageError(f"{path} exists, and its hash key could not be recovered if replaced")
    write_secrets(path, secrets := Secrets.generate())
    return secrets


def write_secrets(path: Path, secrets: Secrets) -> None:
    """Readable by its owner alone, and never half written."""
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(msgspec.json.format(msgspec.json.encode(secrets)) + b"\n")
            file.flush()
            os.fsync(file.fileno())
        Path(file.name).replace(path)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from None
