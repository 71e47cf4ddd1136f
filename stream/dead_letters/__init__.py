"""Records that Dubio refuses: writing them to the dead-letter topic, and reading them back."""
