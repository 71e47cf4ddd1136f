"""Keeping card numbers, security codes and unsafe text out of all that Dubio writes."""
