"""What a scorer remembers between batches, and how it recovers that after a crash."""
