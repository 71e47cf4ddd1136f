"""Offline training, evaluation and replay on history files, through the same code that runs live."""
