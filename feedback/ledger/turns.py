"""Taking turns at writing the ledger, between the feedback service and `dubio erase`.

These are file locks, which end with their process. S3 has none, so there the service also leaves a note of
where it runs, and an erasure is refused anywhere else.
"""

import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from threading import Event

from filelock import FileLock, Timeout

from ...errors import InputError, OutageError, ServiceError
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
        self._note = None if isinstance(ledger, Path) else ledger / "kept-by"
        self._here = f"{settings.home.absolute()} on {socket.gethostname()}"

    def sign_in(self) -> None:
        if self._note:
            self._note.write_bytes(self._here.encode())

    def sign_out(self) -> None:
        with suppress(OutageError):
            if self._note and self._keeper() == self._here:
                self._note.unlink(missing_ok=True)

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
        if (keeper := self._keeper()) not in (None, self._here):
            raise InputError(
                f"`dubio feedback` keeps the ledger from {keeper}, so nothing was erased. Run this command "
                f"there, or stop the service. If that machine is gone, delete {self._note}."
            )
        with self._erasing:
            try:
                held = self._writing.acquire(timeout=PATIENCE)
            except Timeout:
                raise ServiceError(
                    "`dubio feedback` does not end its round, so nothing was erased. See its log, or stop it."
                ) from None
            with held:
                yield

    def _keeper(self) -> str | None:
        with suppress(FileNotFoundError):
            return self._note.read_bytes().decode() if self._note else None
        return None
