"""What the banks of a federation agree on, learn and average."""
