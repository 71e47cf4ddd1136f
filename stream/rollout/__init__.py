"""Getting models and policies to running scorers, and shadow deployments."""
