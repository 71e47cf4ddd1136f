"""The fraud team's rules and lists: their language, and applying them to a batch."""
