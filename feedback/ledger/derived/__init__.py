"""Tables that are derived from the ledger, so that no query has to read all of it.

Each trails the ledger, and its mark says by how much. Readers take the rest from the ledger itself, so an
answer never depends on how far one has come. If they are deleted, the writer makes them again.
"""
