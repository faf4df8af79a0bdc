"""Translates a Debezium change feed into a model's events. Nothing here does I/O."""

from unlearnd.streams.debezium.translation import FeedMessage, Translation, Translator

__all__ = ["FeedMessage", "Translation", "Translator"]
