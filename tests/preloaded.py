"""What the services import. They are forked from a process that has, which saves seconds a start."""

import atexit
import gc
import os
import time
from importlib import import_module

from dubio.compiled import compile_all
from dubio.infra.runtime import spin_briefly, start_quickly

os.environ["OMP_NUM_THREADS"] = "1"
os.nice = lambda _: 0  # a bank gives way to scorers, and would starve beside the other tests
spin_briefly()
start_quickly()
for name in (
    "stream.scorer",
    "serving.service",
    "offline.reading",
    "feedback.service",
    "feedback.review.console.server",
    "feedback.federation.bank",
    "feedback.federation.flare.client",
    "feedback.federation.flare.coordinator",
    "cli.app",
):
    import_module(f"dubio.{name}")
for name in ("torch._dynamo", "sklearn.ensemble", "sklearn.cluster", "aiohttp.web", "grpc"):  # imported late
    import_module(name)
# FLARE draws its first stream id on import, and a restarted bank must not use the same ones again.
streams = import_module("nvflare.fuel.f3.streaming.stream_utils")
os.register_at_fork(after_in_child=lambda: setattr(streams, "sid_base", time.time_ns() // 1000))
compile_all()
gc.freeze()  # or a child's first full collection would copy all these pages
atexit.register(gc.unfreeze)  # or Triton reports its objects as leaked
