"""The five algorithms of Descent-to-Delete, by the names that a config gives them."""

from typing import Any

PAPER_METHODS: dict[str, Any] = {}
