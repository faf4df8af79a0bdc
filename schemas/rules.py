"""The readable rule that a Littlestone model releases."""

import msgspec


class Rule(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    text: str
