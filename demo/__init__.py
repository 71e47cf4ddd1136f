"""The transaction simulator, and the demo that runs on it."""
