"""A real PostgreSQL, and the real Debezium connector under Kafka Connect."""
