"""The hot path: messages, card and merchant features, the scorer and its Kafka transaction."""
