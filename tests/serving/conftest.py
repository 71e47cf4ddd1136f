import socket
import subprocess
from contextlib import ExitStack
from dataclasses import replace

import pytest

from dubio.infra.local.ports import free_ports
from tests.conftest import wait_until
from tests.serving.callers import new_token, replica


@pytest.fixture
def start(settings, model):
    """Starts a replica that runs until the test ends."""
    token = new_token(settings)
    with ExitStack() as running:
        yield lambda *flags, settings=settings: running.enter_context(replica(settings, model, token, *flags))


@pytest.fixture
def own_redis(settings, native_programs, tmp_path):
    """A Redis that a test may pause or empty, and the settings that name it."""
    (port,) = free_ports(1)
    command = [*f"redis-server --port {port} --bind 127.0.0.1 --dir".split(), tmp_path, "--save", ""]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(listens)
            yield server, replace(settings, redis=f"redis://127.0.0.1:{port}", redis_password_file=None)
        finally:
            server.kill()
