"""The federation on NVIDIA FLARE. Nothing outside this folder imports it."""
