"""Measurements behind the docs' figures. Run each from the checkout, as `python -m benchmarks.NAME`."""

from dubio.infra.runtime import spin_briefly

spin_briefly()  # as the `dubio` command does
