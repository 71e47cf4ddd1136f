"""Infrastructure: settings, connections, topics, health checks, and a local Kafka and Redis."""
