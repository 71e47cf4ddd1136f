"""The hot path: messages, profiles, the scorer and its Kafka transaction."""
