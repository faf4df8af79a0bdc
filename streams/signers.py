"""Signs a commit's receipts and statements in threads, which need no GIL while they sign."""

import asyncio
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from unlearnd.engine.journal import Commit, Encoded
from unlearnd.schemas.outputs import Receipt, Statement
from unlearnd.schemas.signing import Keyring

_SHARE = 256  # documents. Fewer than one share are not worth loading a compiled loop for.
# Threads of their own, so that signing never waits for a solver. More would wait for the GIL.
_signers = ThreadPoolExecutor(min(os.cpu_count() or 1, 4) + 1, "signer")


async def sign(commit: Commit, keyring: Keyring) -> None:
    """As `Commit.sign`."""
    unsigned, run = commit.unsigned, asyncio.get_running_loop().run_in_executor
    if len(unsigned) < _SHARE:
        await run(_signers, commit.sign, keyring)
        return
    shares = (unsigned[start : start + _SHARE] for start in range(0, len(unsigned), _SHARE))
    for signed in await asyncio.gather(*(run(_signers, _signed, s, keyring) for s in shares)):
        commit.outputs += signed
    commit.unsigned = []


def _signed(share: Sequence[Receipt | Statement], keyring: Keyring) -> list[Encoded]:
    from unlearnd.streams.sodium import signatures

    return list(map(Encoded.of, keyring.sign_all(share, signatures)))
