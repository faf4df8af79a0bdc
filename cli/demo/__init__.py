"""`unlearnd demo`: the whole job with no set-up."""

from unlearnd.cli.demo.command import demo

__all__ = ["demo"]
