"""Signs a commit's receipts and statements in threads, which need no GIL while they sign."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

from unlearnd.engine.journal import Commit, Encoded
from unlearnd.schemas.signing import Keyring, SignsMany

_SHARE = 256  # documents that a thread signs in one compiled loop
# One for each core, and one to prepare the next share. Signing never waits for a solver's thread.
_threads = ThreadPoolExecutor(min(os.cpu_count() or 1, 4) + 1, "signer")
_sign_many: SignsMany | None = None


def compile_signer() -> None:
    """Until this has succeeded, documents are signed one by one. No commit depends on it."""
    global _sign_many
    from unlearnd.streams.sodium import signatures  # which loads Numba

    signatures([], bytes(64))
    _sign_many = signatures


async def sign(commit: Commit, keyring: Keyring) -> None:
    """As `Commit.sign`."""
    unsigned, in_thread = commit.unsigned, asyncio.get_running_loop().run_in_executor
    if (sign_many := _sign_many) is None or len(unsigned) < _SHARE:
        await in_thread(_threads, commit.sign, keyring)
        return

    def share(start: int) -> list[Encoded]:
        return list(map(Encoded.of, keyring.sign_all(unsigned[start : start + _SHARE], sign_many)))

    starts = range(0, len(unsigned), _SHARE)
    for signed in await asyncio.gather(*(in_thread(_threads, share, start) for start in starts)):
        commit.outputs += signed
    commit.unsigned = []
