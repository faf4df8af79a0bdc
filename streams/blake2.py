"""BLAKE2b (RFC 7693) of many short messages, side by side in the processor's vector registers.

hashlib and libsodium take one message at a time, and are over twice as slow on these. The digests
are theirs, byte for byte, which `compile_hasher` checks before any is used.
"""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from unlearnd.learning.jit import jit
from unlearnd.schemas.signing import Blake2b

_LANES = 64  # messages that are hashed together
_BLOCK = 128  # bytes, or sixteen words
_IV = np.frombuffer(
    bytes.fromhex(
        "6a09e667f3bcc908 bb67ae8584caa73b 3c6ef372fe94f82b a54ff53a5f1d36f1"
        "510e527fade682d1 9b05688c2b3e6c1f 1f83d9abfb41bd6b 5be0cd19137e2179"
    ),
    ">u8",
).astype(np.uint64)


def _table(digits: str) -> Any:
    return np.array([[int(digit, 16) for digit in row] for row in digits.split()])


# For each round, the order in which it takes a block's words.
_SIGMA = _table(
    "0123456789abcdef ea489fd61c02b753 b8c052fdae367194 7931dcbe265a40f8 905724afe1bc683d "
    "2c6a0b834d75fe19 c51fed4a0763928b db7ec13950f4862a 6fe9b308c2d714a5 a2847615fb9e3cd0"
)
_MIXED = _table("048c 159d 26ae 37bf 05af 16bc 278d 349e")  # the state's columns, then diagonals


def digests(blake: Blake2b, messages: Sequence[bytes]) -> list[bytes]:
    words, starts, sizes = _laid_out(messages)
    # An empty one would make the key's block the last, and a long one leaves other lanes idle.
    if not messages or sizes.min() == 0 or sizes.max() > 3 * sizes.mean() + _BLOCK:
        return blake.of_each(messages)
    parameters = struct.pack("4B44x16s", blake.size, len(blake.key), 1, 1, blake.person)
    start = (_IV ^ np.frombuffer(parameters, np.uint64))[np.newaxis]
    if key_block := blake.key and blake.key.ljust(_BLOCK, b"\0"):
        _absorb(start, *_laid_out([key_block]), 0, False)
    states = start.repeat(len(messages), axis=0)
    _absorb(states, words, starts, sizes, len(key_block), True)
    found = states.view(np.uint8)[:, : blake.size].view(f"V{blake.size}")
    return list(found.ravel().tolist())


def _laid_out(messages: Sequence[bytes]) -> tuple[Any, Any, Any]:
    """The word that begins at each of their bytes, and where each message starts, and its size."""
    joined = b"".join([*messages, bytes(8)])
    words = np.ndarray(len(joined) - 7, np.uint64, joined, strides=(1,))
    sizes = np.fromiter(map(len, messages), np.intp, len(messages))
    return words, sizes.cumsum() - sizes, sizes


@jit
def _absorb(states: Any, words: Any, starts: Any, sizes: Any, before: int, ends: bool) -> None:
    """Take each message into its state, which has had `before` bytes. `v` and `m` are the RFC's,
    with a column for each lane."""
    v, m = np.zeros((16, _LANES), np.uint64), np.zeros((16, _LANES), np.uint64)
    for first in range(0, len(sizes), _LANES):
        group = range(first, min(first + _LANES, len(sizes)))
        for done in range(0, sizes[first : first + _LANES].max(), _BLOCK):
            m[:] = 0
            for lane, i in enumerate(group):
                taken = min(sizes[i] - done, _BLOCK)
                for j in range((taken + 7) // 8):
                    spare = np.uint64(8 * max(8 * (j + 1) - taken, 0))  # bits past the message
                    m[j, lane] = words[starts[i] + done + 8 * j] << spare >> spare
                for j in range(8):
                    v[j, lane], v[8 + j, lane] = states[i, j], _IV[j]
                v[12, lane] ^= np.uint64(before + done + taken)
                if ends and sizes[i] <= done + _BLOCK:
                    v[14, lane] = ~v[14, lane]
            _twelve_rounds(v, m)
            for lane, i in enumerate(group):
                if done < sizes[i]:  # or its lane was idle
                    for j in range(8):
                        states[i, j] ^= v[j, lane] ^ v[8 + j, lane]


@jit
def _twelve_rounds(v: Any, m: Any) -> None:
    for round in range(12):
        for step in range(8):
            a, b, c, d = _MIXED[step]
            x, y = _SIGMA[round % 10, 2 * step], _SIGMA[round % 10, 2 * step + 1]
            for i in range(_LANES):  # the RFC's G
                p = v[a, i] + v[b, i] + m[x, i]
                s = _rotated(v[d, i] ^ p, 32)
                r = v[c, i] + s
                q = _rotated(v[b, i] ^ r, 24)
                v[a, i] = p = p + q + m[y, i]
                v[d, i] = s = _rotated(s ^ p, 16)
                v[c, i] = r = r + s
                v[b, i] = _rotated(q ^ r, 63)


@jit
def _rotated(word: Any, bits: int) -> Any:
    return (word >> np.uint64(bits)) | (word << np.uint64(64 - bits))
