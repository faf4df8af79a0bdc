"""Signing many documents at once gives the bytes that signing each would."""

import random

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from nacl.bindings import crypto_sign_seed_keypair

from unlearnd.engine.journal import Commit
from unlearnd.schemas.outputs import Statement
from unlearnd.schemas.signing import Keyring, Secrets
from unlearnd.streams import signers, sodium
from unlearnd.streams.sodium import signatures


def test_the_compiled_loop_signs_as_openssl_does():
    chance = random.Random(0)
    seed, messages = chance.randbytes(32), [chance.randbytes(n) for n in [*range(300), 10**6, 0]]
    expected = map(Ed25519PrivateKey.from_private_bytes(seed).sign, messages)
    assert signatures(messages, crypto_sign_seed_keypair(seed)[1]) == list(expected)


def test_a_key_of_another_length_is_refused():
    with pytest.raises(ValueError, match="64 bytes"):
        signatures([b"message"], bytes(32))


async def assert_signed_in_order(count, on_every_core=False):
    keyring = Keyring(Secrets.generate())
    header = {"format": 1, "deployment": keyring.deployment, "key_id": keyring.key_id}
    unsigned = [
        Statement(**header, model="é", through_sequence=n, erased_at="", stores=(), signature="")
        for n in range(count)
    ]
    together, one_by_one = Commit(unsigned=unsigned), Commit(unsigned=unsigned)
    await signers.sign(together, keyring, on_every_core)
    one_by_one.sign(keyring)
    assert (len(together.outputs), together) == (count, one_by_one)
    keyring.public_keys.verify(together.outputs[-1].data)


@pytest.mark.parametrize("count", [1, 255, 256, 1000])
async def test_a_commit_of_any_size_is_signed_in_order(count):
    signers.compile_signer()
    await assert_signed_in_order(count)
    await assert_signed_in_order(count, on_every_core=True)


async def test_a_loop_that_cannot_be_compiled_fails_no_commit(monkeypatch):
    def broken_cache(*_):
        raise EOFError

    monkeypatch.setattr(signers, "_sign_many", None)
    monkeypatch.setattr(sodium, "_sign_each", broken_cache)
    with pytest.raises(EOFError):
        signers.compile_signer()
    await assert_signed_in_order(1000)
