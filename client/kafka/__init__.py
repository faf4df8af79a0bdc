"""Talking to Kafka: shared by the client and the worker."""
