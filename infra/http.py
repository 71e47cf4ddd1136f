"""Where an HTTP service listens, and uvicorn's settings for it."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import uvicorn

from ..errors import InputError, ServiceError
from .local.ports import LOOPBACK


@dataclass(frozen=True, kw_only=True)
class Site:
    """An address to listen on, the public URL, and the TLS certificate."""

    host: str = LOOPBACK
    port: int = 0
    """0 takes any that is free."""
    public_url: str | None = None
    certificate: Path | None = None
    key: Path | None = None

    def __post_init__(self) -> None:
        if self.key and not self.certificate:
            raise InputError("--tls-key needs --tls-certificate.")

    @property
    def is_exposed(self) -> bool:
        """Whether secrets would cross a network unencrypted."""
        return not self.url(self.port).startswith("https:") and self.host not in (
            LOOPBACK,
            "::1",
            "localhost",
        )

    def url(self, port: int) -> str:
        host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
        own = f"{'https' if self.certificate else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        return (self.public_url or own).rstrip("/")

    def config(self, app: Any, **more: Any) -> uvicorn.Config:
        config = uvicorn.Config(
            app,
            ssl_certfile=self.certificate,
            ssl_keyfile=self.key,
            log_config=None,
            access_log=False,  # an address may hold an invitation, or a card number that was searched for
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=5,
            **more,
        )
        try:
            config.load()
        except (ssl.SSLError, OSError) as error:
            raise InputError(
                f"{self.certificate} and its key are not a pair of PEM files: {error}"
            ) from error
        return config


@contextmanager
def listening(site: Site, who: str) -> Iterator[tuple[socket.socket, str]]:
    """The socket, and its URL."""
    try:
        family = socket.AF_INET6 if ":" in site.host else socket.AF_INET
        listener = socket.create_server((site.host, site.port), family=family)
    except OSError as error:
        raise ServiceError(
            f"{who} cannot listen on port {site.port} of {site.host}: {error.strerror}. "
            "Choose another with --port or --host."
        ) from error
    # asyncio sets this only on sockets of its own. Without it, each page waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with listener:
        yield listener, site.url(listener.getsockname()[1])
