"""The Faust app and its agents, the same with Kafka and without."""
