"""What follows the ledger between retrainings: the support set and merchants' outcomes."""
