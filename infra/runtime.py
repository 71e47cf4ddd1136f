"""Tuning of the process itself: OpenMP's spinning and the garbage collector."""

import gc
import os
import sys


def spin_briefly() -> None:
    """Before torch loads: its threads wait actively for the next operation, but not for long.

    Left to spin, they make it ten times slower on a shared CPU. Sent to sleep at once, they lose a fifth.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def one_thread() -> None:
    """Before torch loads. On a few rows, waking a second thread costs more than it saves."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def start_quickly() -> None:
    """Spare a command the full collections while torch loads, which are a fifth of its start."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 200)


def collect_seldom() -> None:
    """Run the garbage collector rarely.

    A batch makes many objects and no cycles, and each full collection would walk all that torch loaded.
    """
    gc.freeze()
    gc.set_threshold(200_000)


def switch_quickly() -> None:
    """A thread that loads a model would else hold the interpreter for 5 ms, each time a request needs it."""
    sys.setswitchinterval(0.0002)
