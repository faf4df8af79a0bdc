"""Signs a commit's receipts and statements in threads, which need no GIL while they sign."""

import asyncio
import math
import os
from concurrent.futures import ThreadPoolExecutor

from unlearnd.engine.journal import Commit, Encoded
from unlearnd.schemas.signing import Keyring, SignsMany

_LEAST_SHARE = 256  # fewer documents gain nothing from the compiled loop, or from another core
_CORES = min(os.cpu_count() or 1, 4)
# Signing never waits for a solver's thread. The spare one lets a small commit pass a large one.
_threads = ThreadPoolExecutor(_CORES + 1, "signer")
_sign_many: SignsMany | None = None


def compile_signer() -> None:
    """Until this has succeeded, documents are signed one by one. No commit depends on it."""
    global _sign_many
    from unlearnd.streams.sodium import signatures  # which loads Numba

    signatures([], bytes(64))
    _sign_many = signatures


async def sign(commit: Commit, keyring: Keyring, on_every_core: bool = False) -> None:
    """As `Commit.sign`. By default one core is left to the event loop."""
    unsigned, in_thread = commit.unsigned, asyncio.get_running_loop().run_in_executor
    if (sign_many := _sign_many) is None or len(unsigned) < _LEAST_SHARE:
        await in_thread(_threads, commit.sign, keyring)
        return
    cores = _CORES if on_every_core else max(_CORES - 1, 1)
    size = max(math.ceil(len(unsigned) / cores), _LEAST_SHARE)

    def share(start: int) -> list[Encoded]:
        return list(map(Encoded.of, keyring.sign_all(unsigned[start : start + size], sign_many)))

    starts = range(0, len(unsigned), size)
    for signed in await asyncio.gather(*(in_thread(_threads, share, start) for start in starts)):
        commit.outputs += signed
    commit.unsigned = []
