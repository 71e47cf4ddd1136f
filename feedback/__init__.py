"""What comes back: labels and the ledger, verification latency, retraining and federation."""
