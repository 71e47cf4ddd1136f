"""The ledger: every scored payment and every label, in Delta Lake tables."""
