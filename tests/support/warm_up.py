"""Compiles a service's loops once, so that the first tests do not all compile them side by side."""

from support.service import small_models
from unlearnd.client.config_file import parse_config
from unlearnd.engine.rehearsal import rehearse
from unlearnd.streams.hashers import compile_hasher
from unlearnd.streams.signers import compile_signer

if __name__ == "__main__":
    rehearse(parse_config(small_models("m")).models.values())
    compile_signer()
    compile_hasher()
