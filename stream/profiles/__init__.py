"""Profiles: what Dubio remembers of each card, merchant or other entity, and the features derived from that."""
