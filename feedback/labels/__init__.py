"""Labels: decoding them, and correcting for those that are late or never come."""
