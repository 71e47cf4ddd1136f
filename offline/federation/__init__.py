"""A federation simulated on history, in one process."""
