"""Running a call that may never return in a daemon thread."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

_T = TypeVar("_T")


def detached(work: Callable[[], _T]) -> Future[_T]:
    """Start the work in a thread that can be left behind. An executor's would keep the process alive."""
    outcome = Future[_T]()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as failure:
            outcome.set_exception(failure)

    Thread(target=run, daemon=True).start()
    return outcome
