"""Federated learning: the spec that banks share, their local training, and the averaging."""
