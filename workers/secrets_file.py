"""The secrets file on disk."""

import hashlib
from pathlib import Path

import msgspec

from unlearnd.schemas.errors import StorageError
from unlearnd.schemas.signing import SECRETS_FORMAT, Keyring, Secrets
from unlearnd.workers.storage.files import writing


def read_secrets(path: Path) -> Secrets:
    try:
        document = msgspec.json.decode(path.read_bytes())
        secrets = msgspec.convert(document, Secrets)
        Keyring(secrets)
    except OSError as error:
        raise StorageError(f"cannot read the secrets file {path}: {error.strerror}") from None
    except (msgspec.DecodeError, ValueError):
        raise StorageError(
            f"{path} is not a file made by `unlearnd secrets new`; if it was, put its backup there"
        ) from None
    if secrets.format > SECRETS_FORMAT:
        raise StorageError(f"{path} has a format newer than ours; upgrade unlearnd")
    # Any 32 bytes are a signing key, so a damaged one would sign what nobody can verify.
    if document.get("checksum") not in (None, _checksum(secrets)):
        raise StorageError(f"{path} is damaged or was edited; put its backup in its place")
    return secrets


def create_secrets(path: Path) -> Secrets:
    if path.exists():
        raise StorageError(f"{path} exists, and its hash key could not be recovered if replaced")
    write_secrets(path, secrets := Secrets.generate())
    return secrets


def write_secrets(path: Path, secrets: Secrets) -> None:
    """Readable by its owner alone, and never half written."""
    document = msgspec.to_builtins(secrets) | {"checksum": _checksum(secrets)}
    with writing(path) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(document)) + b"\n")


def _checksum(secrets: Secrets) -> str:
    parts = (secrets.deployment, secrets.hash_key, secrets.signing_key, secrets.retired_keys)
    return hashlib.blake2b(msgspec.json.encode(parts), digest_size=8).hexdigest()
