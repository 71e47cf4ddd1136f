"""Serving the console."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import uvicorn

from ....infra.http import Site, listening
from ....infra.settings import Settings
from ....infra.sign_in import PASSWORDS_ONLY, SignInSettings
from ..db.database import Database
from ..evidence.explanation import CaseExplainer
from .app import console
from .rulework import RuleWork

LEAST_REST, REST_PER_WORK = 5, 10
"""Seconds between two surveys."""

_log = logging.getLogger(__name__)


@contextmanager
def serving(
    settings: Settings, database: Database, site: Site, sign_in: SignInSettings = PASSWORDS_ONLY
) -> Iterator[tuple[str, Future[None]]]:
    """Serve the console in the background. Yields its URL, and a future that ends early only on failure."""
    stop, explainer, rulework = Event(), CaseExplainer(settings), RuleWork(settings, database)
    with listening(site, "The console") as (listener, url), ThreadPoolExecutor(3, "console") as threads:
        server = uvicorn.Server(site.config(console(database, explainer, rulework, url, sign_in)))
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
