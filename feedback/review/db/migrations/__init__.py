"""The steps by which any released database becomes the current one. A released step never changes."""
