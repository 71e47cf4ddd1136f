"""The feedback side: labels and the ledger, verification latency, reviews, retraining and federation."""
