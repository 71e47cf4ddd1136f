"""Fast inference: a distilled network first, then the ensemble with early exit."""
