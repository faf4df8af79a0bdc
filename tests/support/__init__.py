"""What tests and benchmarks share: the broker, running services and data."""
