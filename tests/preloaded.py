"""What the services import. They are forked from a process that has, which saves seconds a start."""

import atexit
import gc
import os
from importlib import import_module

from dubio.compiled import compile_all
from dubio.infra.runtime import spin_briefly, start_quickly

os.environ["OMP_NUM_THREADS"] = "1"
os.nice = lambda _: 0  # a bank gives way to scorers, and would starve beside the other tests
spin_briefly()
start_quickly()
# Not FLARE: it seeds its stream ids on import, and a restarted bank would use the same ones again.
for name in (
    "stream.scorer",
    "serving.service",
    "offline.reading",
    "feedback.service",
    "feedback.review.console.server",
    "feedback.federation.bank",
    "cli.app",
):
    import_module(f"dubio.{name}")
compile_all()
gc.freeze()  # or a child's first full collection would copy all these pages
atexit.register(gc.unfreeze)  # or Triton reports its objects as leaked
