"""The compiled BLAKE2b, against hashlib's."""

import hashlib
import random

import pytest

from unlearnd.schemas.signing import Blake2b
from unlearnd.streams import blake2, hashers


@pytest.mark.parametrize("size", [1, 15, 16, 64])
@pytest.mark.parametrize("key", [b"", b"\0", bytes(range(32)), b"\xff" * 64])
def test_each_digest_is_hashlibs_whatever_shares_its_lanes(size, key):
    chance, person = random.Random(0), b"subject" if key else b""
    messages = [chance.randbytes(length) for length in range(1, 520)]
    messages += [b"\0" * length for length in (1, 127, 128, 129)] + [b"\xff" * 256]
    chance.shuffle(messages)
    long, odd = [chance.randbytes(70_000)], [[], [b"a", b""]]
    for batch in messages, messages[:1], messages[:64], messages[:65], long, long + messages, *odd:
        expected = [hashlib.blake2b(m, digest_size=size, key=key, person=person) for m in batch]
        assert blake2.digests(Blake2b(size, key, person), batch) == [e.digest() for e in expected]


def test_a_service_uses_the_loop_only_once_it_agrees_with_hashlib(monkeypatch):
    blake, messages = Blake2b(16, b"key"), [b"%d" % number for number in range(500)]
    expected = [hashlib.blake2b(m, digest_size=16, key=b"key").digest() for m in messages]
    monkeypatch.setattr(hashers, "_hash_many", Blake2b.of_each)
    with monkeypatch.context() as patch:
        patch.setattr(blake2, "_absorb", lambda *_: None)
        with pytest.raises(ArithmeticError, match="differs from hashlib's"):
            hashers.compile_hasher()
        assert hashers.hash_many(blake, messages) == expected

    hashers.compile_hasher()
    monkeypatch.setattr(blake, "_start", None)  # so that hashlib cannot answer
    assert hashers.hash_many(blake, messages) == expected
