"""Manual review: cases, the investigators who work them, and their final decisions."""
