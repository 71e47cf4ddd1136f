"""The service behind `dubio serve`: its threads, and starting and stopping them in order."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from threading import Event

import uvicorn

from ..clock import SECOND
from ..errors import OutageError
from ..feedback.review.db.database import Database
from ..infra import health
from ..infra.detached import detached
from ..infra.http import Site, listening
from ..infra.settings import Settings
from ..stream import metrics as counts
from ..stream.currencies import Rates
from ..stream.decider import REVIEW_WINDOW, Decider
from ..stream.fallback import Fallback
from ..stream.redaction.tokens import Tokens
from ..stream.rollout.announcements import Announcer
from .app import App
from .authoriser import Authoriser
from .callers import Callers
from .dispatcher import Dispatcher
from .recorder import LAST_CHANCE, ROUND, Recorder
from .redis_link import Connect, RedisLink

REDIS_SHARE = 0.3
"""Of the deadline, for one command."""
MOST_CONNECTIONS = 10_000
IDLE_CONNECTION = 620
"""Seconds. Longer than a load balancer keeps one, or it would send requests into closing connections."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Terms:
    """How long an answer may take, what it is when the model has no time, and how long a review may take."""

    deadline: int = 100
    fallback: Fallback = Fallback()  # noqa: RUF009
    review_window: int = REVIEW_WINDOW


@contextmanager
def serving(
    settings: Settings,
    decider: Callable[[], Decider],
    site: Site,
    terms: Terms,
    rates: Callable[[], Rates] = Rates,
    connect: Connect | None = None,
) -> Iterator[tuple[str, Future[None]]]:
    """Answer requests in the background. Yields the URL, and a future that ends early only on failure.

    At the end, the requests in hand are answered, and the spool is given a last chance.
    """
    Tokens(settings).verify()
    tokens = Tokens(settings, publishes=False)  # which would ask Kafka in the middle of a request
    counts.start_counting()
    with ExitStack() as stack:
        listener, url = stack.enter_context(listening(site, "`dubio serve`"))
        callers = Callers(stack.enter_context(closing(Database(settings))))
        if not callers:
            _log.warning(
                "No caller has a token yet. Make one with `dubio token create NAME --role payments`."
            )
        recorder = Recorder(settings)
        redis = RedisLink(settings, REDIS_SHARE * terms.deadline / SECOND, decider, connect)
        threads = [recorder.keep_polling, recorder.keep_forwarding, callers.keep_refreshing]
        if settings.has_redis:
            redis.check()
            threads += [redis.keep_checking, redis.follow_scorers]
        if redis.store:
            Announcer(settings).claims_in_redis(True)
        threads.append(partial(_keep_agreeing, settings, tokens))
        works = [stack.enter_context(_running(work)) for work in threads]
        authoriser = Authoriser(decider, redis, tokens, rates, terms.fallback, terms.review_window)
        started, stop = Event(), Event()

        async def serve() -> None:
            app = App(Dispatcher(authoriser, recorder), callers, terms.deadline / SECOND)
            server = uvicorn.Server(
                site.config(
                    app,
                    proxy_headers=False,
                    timeout_keep_alive=IDLE_CONNECTION,
                    limit_concurrency=MOST_CONNECTIONS,
                )
            )
            task = asyncio.create_task(server.serve([listener]))
            while not task.done():
                server.should_exit = stop.is_set() or any(work.done() for work in works)
                current = decider()
                counts.show_model(current.bundle.version, current.policy.version)
                health.working("scoring")
                started.set()
                await asyncio.wait([task], timeout=0.1)
            recorder.on_recorded = lambda _: None
            task.result()
            for work in filter(Future.done, works):
                work.result()

        # Not uvloop, which accepts one connection a turn: under load, new callers would wait for seconds.
        server = detached(lambda: asyncio.run(serve()))
        while not started.wait(0.01):
            if server.done():
                server.result()
        try:
            yield url, server
        finally:
            stop.set()
            server.result()


@contextmanager
def _running(work: Callable[[Event], None]) -> Iterator[Future[None]]:
    """In a thread that is told to stop at the end, and is left behind if a server holds it up."""
    stop = Event()
    outcome = detached(partial(work, stop))
    try:
        yield outcome
    finally:
        stop.set()
        with suppress(TimeoutError):
            outcome.exception(LAST_CHANCE + 2 * ROUND)


def _keep_agreeing(settings: Settings, tokens: Tokens, stop: Event) -> None:
    """Once a card number has come, fix the key for the deployment, as a scorer would have."""
    publishing = Tokens(settings)
    while not stop.wait(0.5):
        with suppress(OutageError):
            publishing.agree_like(tokens)
