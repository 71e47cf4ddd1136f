"""What the console shows beside a case, worked out from the ledger and the model."""
