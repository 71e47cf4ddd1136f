"""Messages and their encodings: from bytes to columns, and back. Nothing here calls Kafka."""
