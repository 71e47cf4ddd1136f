"""Backtesting: scoring, labels and retraining simulated on a history, in event time and with no broker."""
