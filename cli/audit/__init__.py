"""`unlearnd audit`: runs the tests of `learning.audit`, and writes their report."""

from unlearnd.cli.audit.command import audit

__all__ = ["audit"]
