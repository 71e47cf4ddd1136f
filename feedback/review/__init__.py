"""What becomes of a review: its case, the people who work it, and its final decision."""
