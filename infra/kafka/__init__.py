"""Kafka clients, their settings, Dubio's topics, and ways to read them."""
