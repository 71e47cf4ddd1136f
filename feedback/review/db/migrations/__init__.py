"""The Alembic migrations from any released database to the current one. A released step never changes."""
