"""The whole loop on a history, in event time and with no broker."""
