"""Measurements behind the docs' figures. Run each from the checkout, as `python -m benchmarks.NAME`."""

import os

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # as the `dubio` command does
