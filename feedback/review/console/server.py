"""Serving the console."""

import logging
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event

import uvicorn

from ....errors import InputError, ServiceError
from ....infra.local.ports import LOOPBACK
from ....infra.settings import Settings
from ..db.database import Database
from ..evidence.explanation import CaseExplainer
from .app import console
from .rulework import RuleWork

LEAST_REST, REST_PER_WORK = 5, 10
"""Seconds between two surveys."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Site:
    """Where the console listens, its public URL, and its TLS certificate."""

    host: str = LOOPBACK
    port: int = 0
    """0 takes any that is free."""
    public_url: str | None = None
    certificate: Path | None = None
    key: Path | None = None

    def url(self, port: int) -> str:
        host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
        own = f"{'https' if self.certificate else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        return (self.public_url or own).rstrip("/")


@contextmanager
def serving(settings: Settings, database: Database, site: Site) -> Iterator[tuple[str, Future[None]]]:
    """Serve the console in the background. Yields its URL, and a future that ends early only on failure."""
    stop, explainer, rulework = Event(), CaseExplainer(settings), RuleWork(settings, database)
    with _listen(site) as listener, ThreadPoolExecutor(3, "console") as threads:
        url = site.url(listener.getsockname()[1])
        config = uvicorn.Config(
            console(database, explainer, rulework, url),
            ssl_certfile=site.certificate,
            ssl_keyfile=site.key,
            log_config=None,
            access_log=False,  # an address may hold an invitation, or a card number that was searched for
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        try:
            config.load()
        except (ssl.SSLError, OSError) as error:
            raise InputError(
                f"{site.certificate} and its key are not a pair of PEM files: {error}"
            ) from error
        server = uvicorn.Server(config)
        for surveyor in (explainer, rulework):
            threads.submit(_keep_surveying, surveyor.renew_survey, stop)
        try:
            yield url, threads.submit(server.run, [listener])
        finally:
            server.should_exit = True
            stop.set()


def _keep_surveying(renew: Callable[[], None], stop: Event) -> None:
    """Until `stop` is set, resting longer the longer a survey takes."""
    while not stop.is_set():
        begun = time.monotonic()
        try:
            renew()
        except Exception as error:  # cases can be worked without it
            _log.warning("The ledger cannot be surveyed at present: %s", error)
        stop.wait(max(LEAST_REST, REST_PER_WORK * (time.monotonic() - begun)))


def _listen(site: Site) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in site.host else socket.AF_INET
        listener = socket.create_server((site.host, site.port), family=family)
    except OSError as error:
        raise ServiceError(
            f"The console cannot listen on port {site.port} of {site.host}: {error.strerror}. "
            "Choose another with --port or --host."
        ) from error
    # asyncio sets this only on sockets of its own. Without it, each page waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
