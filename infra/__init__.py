"""Running things: settings, connections, topics, and a local Kafka and Redis."""
