"""The scorer's Kafka side: reading batches, and committing each in one transaction."""
