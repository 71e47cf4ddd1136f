"""How a table of the ledger is stored: as Delta Lake, or in memory for a replay."""
