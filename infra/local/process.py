"""A server as a child process that does not outlive its parent."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from ...errors import ServiceError

STOP_PATIENCE = 30.0
"""Seconds that a server has to write out its data before it is killed."""

LOG_LINES = 20

# Runs its arguments, and stops them when standard input closes: the kernel closes that pipe however the
# parent ends, SIGKILL included.
_TETHER = ["sh", "-c", 'exec 3<&0; (read -r _ <&3; kill 0) & exec "$@" </dev/null 3<&-', "tether"]


class ServerProcess:
    """A server's child process, which logs to a file and stops when its parent ends."""

    def __init__(self, name: str, command: list[str], folder: Path, lock: int) -> None:
        """Start `command` in `folder`. It inherits the descriptor `lock`, and so holds it until it ends."""
        self.name = name
        self._log = folder / "server.log"
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*_TETHER, *command],
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[lock],
                # Its own process group, so that Ctrl-C reaches it through `stop` alone.
                start_new_session=True,
            )

    def require_alive(self) -> None:
        if (status := self._process.poll()) is not None:
            raise self.failure(f"was ended by signal {-status}" if status < 0 else f"exited with {status}")

    def failure(self, what_happened: str) -> ServiceError:
        lines = self._log.read_text(errors="replace").splitlines()
        # Java's stack frames would crowd out the message above them.
        end = [line for line in lines if not line.startswith("\tat ")][-LOG_LINES:]
        return ServiceError("\n  ".join([f"{self.name} {what_happened}. The end of {self._log}:", *end]))

    def stop(self) -> None:
        self._signal(signal.SIGTERM)
        try:
            self._process.communicate(timeout=STOP_PATIENCE)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        self._signal(signal.SIGKILL)
        self._process.communicate()

    def _signal(self, number: signal.Signals) -> None:
        # macOS answers PermissionError for a group whose members have all ended.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)
