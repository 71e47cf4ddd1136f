"""What comes back: labels and the ledger, verification latency, and retraining."""
