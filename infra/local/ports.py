"""TCP ports on the loopback interface."""

import errno
import socket
from contextlib import ExitStack

from ...errors import ServiceError

LOOPBACK = "127.0.0.1"


def free_ports(count: int) -> list[int]:
    """Different ports that nothing listens on at this moment."""
    with ExitStack() as held:
        return [
            held.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)
        ]


def require_free(port: int, flag: str) -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        reason = "is taken" if error.errno == errno.EADDRINUSE else "is not open to this user"
        raise ServiceError(f"Port {port} {reason}. Choose another with {flag}.") from error
