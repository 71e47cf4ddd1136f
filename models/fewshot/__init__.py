"""The few-shot learner: it compares a transaction with a few confirmed cases."""
