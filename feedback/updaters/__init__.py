"""Online updates from the ledger between retrainings: the support set and merchants' outcomes."""
