"""Training a new ensemble, and fine-tuning one on new labels."""
