import json
import random
from base64 import b64decode

import msgspec
import pytest
import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from support import houses
from unlearnd.engine.documents import Documents, VersionReference
from unlearnd.schemas.config import Privacy
from unlearnd.schemas.errors import UnlearndError
from unlearnd.schemas.journal import Definition, OpenRequest
from unlearnd.schemas.outputs import Guarantee, as_published, decode_output
from unlearnd.schemas.signing import Forgery, Keyring, Secrets


def receipt(keyring, request="r", delta=1e-5):
    privacy = Privacy(epsilon=2.0, delta=delta, releases=3)
    guarantee = Guarantee(
        method="checked",
        epsilon=1.0,
        delta=delta,
        noise=0.1,
        scope="all",
        private=True,
        privacy=privacy,
    )
    asked = OpenRequest(
        op="delete", request=request, target="ab", removed=1, received_at=1, erase_by=2
    )
    documents = Documents("m", Definition(houses.config(), guarantee), keyring)
    [receipt] = documents.receipts([asked], 0, VersionReference(1), 1)
    return msgspec.json.encode(keyring.sign(receipt))


def test_the_signature_is_over_rfc_8785_whatever_the_text():
    keyring, generator = Keyring(Secrets.generate()), random.Random(0)
    alphabet = [*map(chr, range(0x100)), "\u2028", "\ufeff", "€", "😀"]
    for _ in range(300):
        request = "".join(generator.choices(alphabet, k=20))
        document = json.loads(receipt(keyring, request, 10 ** generator.uniform(-12, -1)))
        signature = b64decode(document.pop("signature"))
        key = Ed25519PublicKey.from_public_bytes(keyring.public_key)
        key.verify(signature, rfc8785.dumps(document))
        assert document["request"] == request


@pytest.mark.parametrize("change", [{"removed": 2}, {"extra": 1}, {"signature": "!"}])
def test_any_change_is_noticed(change):
    keyring = Keyring(Secrets.generate())
    document = json.loads(receipt(keyring))
    keyring.public_keys.verify(json.dumps(document, indent=2).encode())
    with pytest.raises(Forgery):
        keyring.public_keys.verify(json.dumps(document | change).encode())


def test_a_rotated_keys_receipts_still_verify_and_hashes_stay():
    secrets = Secrets.generate()
    old, new = Keyring(secrets), Keyring(secrets.rotated())
    new.public_keys.verify(receipt(old))
    assert old.hash_id(7) == new.hash_id("7") != new.hash_subject("7")
    assert secrets.signing_key not in msgspec.msgpack.encode(secrets.rotated())
    with pytest.raises(Forgery):
        old.public_keys.verify(receipt(new))


def test_an_accent_means_the_same_composed_or_not():
    keyring = Keyring(Secrets.generate())
    assert keyring.hash_subject("Jos\u00e9") == keyring.hash_subject("Jose\u0301")
    assert keyring.hash_subject("Jos\u00e9") != keyring.hash_subject("Jose")


def test_readers_ignore_unknown_fields_and_refuse_an_unknown_format():
    document = json.loads(receipt(Keyring(Secrets.generate())))
    newer = json.dumps(document | {"new": 1}).encode()
    assert (decode_output(newer).removed, as_published(decode_output(newer))) == (1, newer)
    with pytest.raises(UnlearndError, match="format 2"):
        decode_output(json.dumps(document | {"format": 2}).encode())
