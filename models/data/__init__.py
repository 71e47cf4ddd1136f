"""A model's inputs: features, their encoding, and the checks on them."""
