"""Federated learning: rounds in which banks learn from each other's fraud without sharing a transaction."""
