"""The `unlearnd` command."""
