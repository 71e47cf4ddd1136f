"""A stable instance name, which outlives this process so that its successor can fence it at once."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from filelock import FileLock, Timeout
from platformdirs import user_state_path

from .settings import Settings


@contextmanager
def instance_name(settings: Settings, service: str) -> Iterator[str]:
    """The host's name, and the lowest number that no running instance of the service holds on it."""
    folder = user_state_path("dubio", ensure_exists=True)
    for number in count():
        name = f"{socket.gethostname()}-{number}"
        try:
            held = FileLock(folder / f"{settings.prefix}{service}-{name}.lock").acquire(blocking=False)
        except Timeout:
            continue
        with held:
            yield name
        return
