"""What the services import. They are forked from a process that has, which saves seconds a start."""

import os
from importlib import import_module

from dubio.infra.runtime import spin_briefly

os.environ["OMP_NUM_THREADS"] = "1"
os.nice = lambda _: 0  # a bank gives way to scorers, and would starve beside the other tests
spin_briefly()
for name in (
    "stream.scorer",
    "offline.reading",
    "feedback.service",
    "feedback.review.console.server",
    "feedback.federation.bank",
    "cli.app",
):
    import_module(f"dubio.{name}")
