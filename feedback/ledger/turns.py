"""Taking turns at writing the ledger, between the feedback service and `dubio erase` on one machine.

These are file locks, which end with their process. A writer on another machine is not seen here. It shows
only when one of the two fails to commit.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from threading import Event

from filelock import FileLock, Timeout

from ...errors import ServiceError
from ...infra import health
from ...infra.settings import Settings

PATIENCE = 600
"""Seconds for the service to finish its round."""


class Turns:
    """The lock of the ledger's writer, and that of an erasure which wants it or has it."""

    def __init__(self, settings: Settings) -> None:
        self._ledger = ledger = settings.ledger
        folder = ledger if isinstance(ledger, Path) else settings.home / ledger.name
        self._writing, self._erasing = FileLock(folder / "writing.lock"), FileLock(folder / "erasing.lock")

    def is_wanted(self) -> bool:
        with suppress(Timeout), self._erasing.acquire(blocking=False):
            return False
        return True

    def to_serve(self, stop: Event) -> AbstractContextManager[object] | None:
        """The held lock, once no erasure wants it; None if stopped first."""
        while not stop.is_set():
            with suppress(Timeout), self._erasing.acquire(timeout=0.2):
                with suppress(Timeout):
                    return self._writing.acquire(blocking=False)
                raise ServiceError(f"Another `dubio feedback` keeps {self._ledger}. Run only one.")
            health.all_waiting("An erasure is under way.")
        return None

    @contextmanager
    def to_erase(self) -> Iterator[None]:
        with self._erasing:
            try:
                held = self._writing.acquire(timeout=PATIENCE)
            except Timeout:
                raise ServiceError(
                    "`dubio feedback` does not end its round, so nothing was erased. See its log, or stop it."
                ) from None
            with held:
                yield
