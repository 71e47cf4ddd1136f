"""The feedback service: the ledger, the loop and the cases, on Kafka."""

import errno
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import cache, partial
from threading import Event

import duckdb
from filelock import FileLock, Timeout

from ..errors import InputError, OutageError, ServiceError
from ..infra import health
from ..infra.kafka.topic_watch import TopicWatch
from ..infra.kafka.topics import Topic
from ..infra.redis import LoadingError
from ..infra.settings import Settings
from ..models.devices import Device
from ..stream.codecs.outputs import ROUTES
from ..stream.dead_letters.letter import start_counting_dead_letters
from ..stream.redaction.tokens import Tokens
from ..stream.rollout.announcements import Announcer, Listener
from ..stream.state.stores import Store
from . import metrics
from .ledger.intake import Intake
from .ledger.ledger import Ledger
from .loop import Loop, Plan
from .retraining.job import Worker
from .retraining.registry import Registry
from .review.case_consumer import consuming_cases
from .updaters.warm_up import WarmUp

TOPICS = (Topic.SCORED, Topic.LABELS, Topic.MODELS, Topic.DEAD_LETTERS, *ROUTES.values())

_DISK_FAULTS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO, errno.ESTALE
_log = logging.getLogger(__name__)


class Feedback:
    """The feedback service: it writes the ledger, ticks the loop, announces models and runs the cases."""

    def __init__(
        self,
        settings: Settings,
        plan: Plan,
        store: Callable[[], Store],
        device: Device = "auto",
    ) -> None:
        self._settings, self._costs = settings, plan.policy.costs
        self.ledger, self.registry = Ledger(settings.ledger), Registry(settings.registry)
        self._worker = Worker(self.ledger, self.registry, device)
        store = cache(partial(_first_contact, store))
        self.loop = Loop(plan, self.ledger, self.registry, store, self._worker)
        self._warm_up = WarmUp(settings, self.ledger, store)
        self._gauges = metrics.LedgerGauges(self.ledger)

    def run(self, stop: Event, interval: float, skip_lost: bool = False, cases: bool = True) -> None:
        """Run until `stop` is set. Every `interval` seconds, the ledger is written and acted on."""
        Tokens(self._settings).verify()
        start_counting_dead_letters(Topic.LABELS, Topic.SCORED, Topic.REVIEW)
        with (
            self._sole_writer(),
            self._case_consumer(skip_lost) if cases else nullcontext() as case_consumer,
            closing(Listener(self._settings)) as listener,
            closing(self._worker),
        ):
            _log.info("Keeping the ledger in %s.", self.ledger.folder)

            def keep_ledger() -> None:
                # A `models` that is made again is empty, and a new announcer says everything anew.
                models = TopicWatch(self._settings, Topic.MODELS.named(self._settings))
                announcer = Announcer(self._settings)
                with self._disk_watched(), closing(Intake(self._settings, self.ledger, skip_lost)) as intake:
                    intake.read_for(0, stop)
                    while not stop.is_set():
                        if case_consumer and case_consumer.done():
                            case_consumer.result()
                        models.check()
                        self._act(listener, announcer)
                        intake.read_for(interval, stop)

            health.persevere("ledger", keep_ledger, stop)

    def _act(self, listener: Listener, announcer: Announcer) -> None:
        """Tick the loop and announce its results. The ledger must just have caught up."""
        metrics.CAUGHT_UP.set_to_current_time()
        self._adopt_first_model(listener)
        loop = self.loop
        loop.tick(self.ledger.now)
        announcer.policy(loop.policy)  # first, so that no scorer starts on the model under its own
        if loop.champion and self._warm_up.is_ready(loop.champion, listener.bundle or listener.offered):
            announcer.bundle(self.registry.folder / loop.champion.version, loop.champion.version)
        announcer.support(self.registry.folder / "support", loop.support)
        if loop.champion:
            self._gauges.survey(loop.champion)
        health.working("ledger")

    @contextmanager
    def _disk_watched(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in _DISK_FAULTS:
                raise
            raise OutageError(f"{self._settings.home} cannot be written: {error.strerror}.") from error
        except duckdb.IOException as error:
            raise OutageError(f"{self.ledger.folder} cannot be queried: {error}") from error

    def _case_consumer(self, skip_lost: bool) -> AbstractContextManager[Future[None]]:
        has_run_before = self.ledger.scored.mark.entries > 0
        return consuming_cases(
            self._settings, self._costs, has_run_before=has_run_before, skip_lost=skip_lost
        )

    def _adopt_first_model(self, listener: Listener) -> None:
        listener.listen(0)
        if listener.offered and not self.registry.read().champion:
            try:
                self.registry.adopt(listener.offered.load(), "The scorer started with it.")
            except InputError as error:
                _log.error("%s Name the first model with `dubio models promote`.", error)
                listener.offered = None

    @contextmanager
    def _sole_writer(self) -> Iterator[None]:
        try:
            held = FileLock(self.ledger.folder / "writing.lock").acquire(blocking=False)
        except Timeout:
            raise ServiceError(
                f"Another `dubio feedback` keeps {self.ledger.folder}. Run only one."
            ) from None
        with held:
            yield


def _first_contact(connect: Callable[[], Store]) -> Store:
    """A Redis that has never answered is taken for a wrong setting, and is not waited for."""
    try:
        return connect()
    except LoadingError:
        raise
    except OutageError as error:
        raise ServiceError(str(error)) from error
