"""Hashes a batch's ids, subjects and records, in a compiled loop once there is one."""

from collections.abc import Sequence

from unlearnd.schemas.signing import Blake2b, HashesMany

_FEW = 128  # messages gain nothing from the compiled loop
_hash_many: HashesMany = Blake2b.of_each


def compile_hasher() -> None:
    """Until this has succeeded, hashlib does the work. No event depends on it."""
    global _hash_many
    from unlearnd.streams.blake2 import digests  # which loads Numba

    samples = [(bytes(range(255, 0, -1)) * 2)[:length] for length in range(1, 400)]
    for blake in Blake2b(15), Blake2b(16, b"made up", b"id"):
        if digests(blake, samples) != blake.of_each(samples):
            raise ArithmeticError("the compiled BLAKE2b differs from hashlib's on this machine")
    _hash_many = digests


def hash_many(blake: Blake2b, messages: Sequence[bytes]) -> list[bytes]:
    return blake.of_each(messages) if len(messages) < _FEW else _hash_many(blake, messages)
