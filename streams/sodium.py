"""Ed25519 for many messages in one compiled loop, which needs no GIL. It reaches into PyNaCl 1.6.

PyNaCl's own call gives up the GIL and takes it back for each message. Beside a busy event loop,
that costs more than the signature.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from nacl._sodium import ffi, lib
from nacl.bindings import crypto_sign_BYTES, crypto_sign_SECRETKEYBYTES
from nacl.exceptions import CryptoError

from unlearnd.learning.jit import jit

_POINTER = ctypes.c_void_p
# int crypto_sign(signed, signed_length, message, message_length, secret_key)
_crypto_sign = ctypes.CFUNCTYPE(
    ctypes.c_int, _POINTER, _POINTER, _POINTER, ctypes.c_ulonglong, _POINTER
)(int(ffi.cast("uintptr_t", ffi.addressof(lib, "crypto_sign"))))


def signatures(messages: Sequence[bytes], secret_key: bytes) -> list[bytes]:
    if len(secret_key) != crypto_sign_SECRETKEYBYTES:  # the loop would read past its end
        raise ValueError(f"a secret key has {crypto_sign_SECRETKEYBYTES} bytes")
    joined, key = (np.frombuffer(data, np.uint8) for data in (b"".join(messages), secret_key))
    ends = np.cumsum([0, *map(len, messages)])
    found = np.empty((len(messages), crypto_sign_BYTES), np.uint8)
    if not _sign_each(_crypto_sign, joined, ends, key, found):
        raise CryptoError("libsodium could not sign")
    return list(map(bytes, found))


@jit
def _sign_each(sign: Any, joined: Any, ends: Any, key: Any, found: Any) -> bool:
    """Returns whether it succeeded. libsodium writes each message out behind its signature."""
    signed, length = np.empty(crypto_sign_BYTES + len(joined), np.uint8), np.empty(1, np.uint64)
    for i in range(len(found)):
        message, size = joined[ends[i] :].ctypes, ends[i + 1] - ends[i]
        if sign(signed.ctypes, length.ctypes, message, size, key.ctypes) != 0:
            return False
        for j in range(crypto_sign_BYTES):
            found[i, j] = signed[j]
    return True
