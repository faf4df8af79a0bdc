"""Keyed hashes of ids and subjects, and Ed25519 signatures over canonical JSON (RFC 8785)."""

import hashlib
import json
import secrets
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Self, TypeVar
from unicodedata import normalize

import msgspec
import rfc8785
from nacl.bindings import crypto_sign, crypto_sign_BYTES, crypto_sign_seed_keypair
from nacl.exceptions import CryptoError
from nacl.signing import VerifyKey

from unlearnd.schemas.errors import UnlearndError
from unlearnd.schemas.outputs import Guarantee, Receipt, Statement

Signed = TypeVar("Signed", bound=Receipt | Statement)
SignsMany = Callable[[list[bytes], bytes], list[bytes]]  # (messages, secret key) -> signatures
HASH_BYTES = 16
SECRETS_FORMAT = 1
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Forgery(UnlearndError):
    """A receipt or statement is not signed by a trusted key."""


class PublicKeys(msgspec.Struct, frozen=True):
    """All that a verifier needs. Keys are raw Ed25519, in base64, by key id."""

    deployment: str
    keys: dict[str, bytes]

    def verify(self, data: bytes) -> None:
        """Check a signed document as it was written, unknown fields included."""
        document = json.loads(data)
        key = self.keys.get(document["key_id"])
        if key is None or document["deployment"] != self.deployment:
            raise Forgery("it names a key or a deployment that is not the trusted one")
        try:
            signature = b64decode(document.pop("signature"), validate=True)
            VerifyKey(key).verify(rfc8785.dumps(document), signature)
        except (CryptoError, ValueError):
            raise Forgery("its signature does not match: it was altered or forged") from None


class Secrets(msgspec.Struct, frozen=True, kw_only=True):
    """The secrets file."""

    format: int
    deployment: str
    hash_key: bytes
    signing_key: bytes
    retired_keys: tuple[bytes, ...] = ()  # public halves only

    @classmethod
    def generate(cls) -> Self:
        return cls(
            format=SECRETS_FORMAT,
            deployment=secrets.token_hex(8),
            hash_key=secrets.token_bytes(32),
            signing_key=secrets.token_bytes(32),
        )

    def rotated(self) -> Self:
        retired = (*self.retired_keys, Keyring(self).public_key)
        return msgspec.structs.replace(
            self, signing_key=secrets.token_bytes(32), retired_keys=retired
        )

    def __repr__(self) -> str:
        return f"Secrets(deployment={self.deployment!r})"


class Blake2b:
    def __init__(self, size: int, key: bytes = b"", person: bytes = b"") -> None:
        self.size, self.key, self.person = size, key, person
        self._start = hashlib.blake2b(digest_size=size, key=key, person=person)

    def of(self, message: bytes) -> bytes:
        (state := self._start.copy()).update(message)
        return state.digest()

    def of_each(self, messages: Sequence[bytes]) -> list[bytes]:
        return list(map(self.of, messages))


HashesMany = Callable[[Blake2b, Sequence[bytes]], list[bytes]]  # as `Blake2b.of_each`


class KeyedHash(Blake2b):
    def __init__(self, key: bytes, purpose: bytes) -> None:
        super().__init__(HASH_BYTES, key, purpose)

    def __call__(self, name: str | int) -> bytes:
        composed = normalize("NFC", str(name))  # or a deletion could miss by an accent
        return self.of(composed.encode())


class Keyring:
    """The secrets, put to use."""

    def __init__(self, source: Secrets) -> None:
        # Each hashes the very spelling given. The engine's `Hasher` knows which ones a key has.
        self.hash_id = KeyedHash(source.hash_key, b"id")
        self.hash_subject = KeyedHash(source.hash_key, b"subject")
        self.public_key, self._secret_key = crypto_sign_seed_keypair(source.signing_key)
        self.deployment = source.deployment
        self.fingerprint = hashlib.blake2b(key=source.hash_key, digest_size=8).hexdigest()
        self.key_id = _key_id(self.public_key)
        trusted = (*source.retired_keys, self.public_key)
        self.public_keys = PublicKeys(self.deployment, {_key_id(key): key for key in trusted})

    def sign(self, unsigned: Signed) -> Signed:
        signature = crypto_sign(_canonical(unsigned), self._secret_key)[:crypto_sign_BYTES]
        return _with_signature(unsigned, signature)

    def sign_all(self, unsigned: Sequence[Signed], sign_many: SignsMany) -> list[Signed]:
        """As `sign` of each."""
        found = sign_many(list(map(_canonical, unsigned)), self._secret_key)
        return list(map(_with_signature, unsigned, found))


def _with_signature(unsigned: Signed, signature: bytes) -> Signed:
    return msgspec.structs.replace(unsigned, signature=b64encode(signature).decode())


def _key_id(public_key: bytes) -> str:
    return hashlib.sha256(public_key).hexdigest()[:16]


def _canonical(document: Receipt | Statement) -> bytes:
    """RFC 8785, ten times faster: sorted msgspec output differs from it only in floats."""
    changes: dict[str, Any] = {"signature": msgspec.UNSET}
    if isinstance(document, Receipt):
        changes["guarantee"] = _canonical_guarantee(document.guarantee)
    return _encode_sorted(msgspec.structs.replace(document, **changes))


@cache
def _canonical_guarantee(guarantee: Guarantee) -> msgspec.Raw:
    return msgspec.Raw(rfc8785.dumps(msgspec.to_builtins(guarantee)))
