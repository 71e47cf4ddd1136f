"""Profiles: what Dubio remembers of each card, merchant or other entity."""
