"""The feedback service: the ledger, the loop, the rules and the cases, on Kafka."""

import errno
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import cache, partial
from threading import Event

import duckdb

from ..errors import DubioError, InputError, OutageError, ServiceError
from ..infra import health
from ..infra.kafka.topic_watch import TopicWatch
from ..infra.kafka.topics import Topic
from ..infra.redis import LoadingError
from ..infra.settings import Settings
from ..models.data.profiles import Counter
from ..models.devices import Device
from ..stream.codecs.outputs import ROUTES
from ..stream.dead_letters.letter import start_counting_dead_letters
from ..stream.profiles.engine import profiles_of
from ..stream.profiles.outcome_tables import EVERYONE
from ..stream.redaction.tokens import Tokens
from ..stream.rollout.announcements import Announcer, Listener
from ..stream.state.stores import Store
from . import metrics
from .ledger.intake import Intake
from .ledger.ledger import Ledger
from .ledger.turns import Turns
from .loop import Loop, Plan
from .retraining.job import Worker
from .retraining.registry import Registry
from .review.case_consumer import consuming_cases
from .review.db.database import Database
from .rules.fraud_cards import Labelled
from .rules.names import Diagnosis
from .rules.publisher import Publisher
from .updaters.warm_up import WarmUp

TOPICS = (Topic.SCORED, Topic.LABELS, Topic.MODELS, Topic.DEAD_LETTERS, *ROUTES.values())

_DISK_FAULTS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO, errno.ESTALE
_log = logging.getLogger(__name__)


class Feedback:
    """The feedback service: it writes the ledger, ticks the loop, runs the cases, and tells the scorers."""

    def __init__(
        self,
        settings: Settings,
        plan: Plan,
        store: Callable[[], Store],
        device: Device = "auto",
    ) -> None:
        self._settings, self._plan, self._device = settings, plan, device
        self.ledger = Ledger(settings.ledger, partial(health.alive, "ledger"))
        self.registry, self._turns = Registry(settings.registry), Turns(settings)
        self._store = cache(partial(_first_contact, store))
        self._warm_up = WarmUp(settings, self.ledger, self._store)
        self._gauges = metrics.LedgerGauges(self.ledger)
        self._diagnosis = Diagnosis(self.ledger, bool(plan.policy.step_up))
        self._hurry = Event()
        """Set when something waits for the next tick."""
        self._start_afresh()

    def run(self, stop: Event, interval: float, skip_lost: bool = False, cases: bool = True) -> None:
        """Run until `stop` is set. Every `interval` seconds, the ledger is written and acted on."""
        Tokens(self._settings).verify()
        start_counting_dead_letters(Topic.LABELS, Topic.SCORED, Topic.REVIEW)
        while turn := self._turns.to_serve(stop):
            with turn:
                self._serve(stop, interval, skip_lost, cases)
            self._start_afresh()
        self._turns.sign_out()

    def _start_afresh(self) -> None:
        """Nothing that was read before an erasure may be remembered."""
        self._worker = Worker(self.ledger, self.registry, self._device, self._settings.s3)
        self.loop = Loop(self._plan, self.ledger, self.registry, self._store, self._worker)

    def _serve(self, stop: Event, interval: float, skip_lost: bool, cases: bool) -> None:
        """Until stopped, or an erasure wants its turn."""
        with (
            self._case_consumer(skip_lost) if cases else nullcontext() as case_consumer,
            self._publishing() as (publisher, publishing),
            closing(Listener(self._settings)) as listener,
            closing(self._worker),
        ):
            _log.info("Keeping the ledger in %s.", self.ledger.folder)

            def keep_ledger() -> None:
                # A `models` that is made again is empty, and a new announcer says everything anew.
                models = TopicWatch(self._settings, Topic.MODELS.named(self._settings))
                announcer = Announcer(self._settings)
                self._turns.sign_in()
                with (
                    self._disk_watched(),
                    self.ledger.writing(),
                    closing(Intake(self._settings, self.ledger, skip_lost)) as intake,
                ):
                    intake.read_for(0, stop)
                    while not stop.is_set() and not self._turns.is_wanted():
                        for thread in (case_consumer, publishing):
                            if thread and thread.done():
                                thread.result()
                        models.check()
                        self._act(listener, announcer, publisher)
                        intake.read_for(interval, stop, self._hurry)

            health.persevere("ledger", keep_ledger, stop)

    def _act(self, listener: Listener, announcer: Announcer, publisher: Publisher) -> None:
        """Tick the loop and announce its results. The ledger must just have caught up."""
        metrics.CAUGHT_UP.set_to_current_time()
        self._hurry.clear()
        self._adopt_first_model(listener)
        loop, now = self.loop, self.ledger.now
        loop.counters = self._keepable_counters(publisher)
        loop.tick(now)
        publisher.labelled = Labelled(loop.fraud_cards, now)
        announcer.policy(loop.policy)  # first, so that no scorer starts on the model under its own
        if champion := loop.champion:
            serving = listener.bundle or listener.offered
            if self._warm_up.is_ready(champion, loop.counters, serving, tuple(publisher.warm)):
                announcer.bundle(self.registry.folder / champion.version, champion.version)
                publisher.warm = frozenset(loop.counters)
                publisher.trouble = self._diagnosis.trouble(publisher.stated, champion.contract)
            else:
                self._hurry.set()
        announcer.support(self.registry.folder / "support", loop.support)
        if loop.champion:
            self._gauges.survey(loop.champion)
        health.working("ledger")

    def _keepable_counters(self, publisher: Publisher) -> tuple[Counter, ...]:
        """Without Redis, no new one. And none if only rules need it, so that scorers go on without those."""
        counters, obstacle, champion = publisher.wanted, None, self.loop.champion
        try:
            if counters:
                self._store().read({"merchant": [EVERYONE]})
        except DubioError as error:
            obstacle = f"Its counter needs Redis. {error}"
            counters &= publisher.warm if champion and profiles_of(champion.contract) else frozenset()
        publisher.obstacle = obstacle
        return tuple(sorted(counters, key=repr))

    @contextmanager
    def _publishing(self) -> Iterator[tuple[Publisher, Future[None]]]:
        """The future ends early only if the publisher fails."""
        health.waiting("rules", "Starting.")
        publisher, stop = Publisher(self._settings, bool(self.loop.policy.step_up), self._hurry), Event()

        def publish() -> None:
            with self._disk_watched():
                publisher.run(database, stop)

        with closing(Database(self._settings)) as database, ThreadPoolExecutor(1, "rules") as thread:
            try:
                yield publisher, thread.submit(health.persevere, "rules", publish, stop)
            finally:
                stop.set()

    @contextmanager
    def _disk_watched(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in _DISK_FAULTS:
                raise
            raise OutageError(f"{self._settings.shared} cannot be written: {error.strerror}.") from error
        except duckdb.IOException as error:
            raise OutageError(f"{self.ledger.folder} cannot be queried: {error}") from error

    def _case_consumer(self, skip_lost: bool) -> AbstractContextManager[Future[None]]:
        has_run_before = self.ledger.scored.mark.entries > 0
        return consuming_cases(
            self._settings, self._plan.policy.costs, has_run_before=has_run_before, skip_lost=skip_lost
        )

    def _adopt_first_model(self, listener: Listener) -> None:
        listener.listen(0)
        if listener.offered and not self.registry.read().champion:
            try:
                self.registry.adopt(listener.offered.load(), "The scorer started with it.")
            except InputError as error:
                _log.error("%s Name the first model with `dubio models promote`.", error)
                listener.offered = None


def _first_contact(connect: Callable[[], Store]) -> Store:
    """A Redis that has never answered is taken for a wrong setting, and is not waited for."""
    try:
        return connect()
    except LoadingError:
        raise
    except OutageError as error:
        raise ServiceError(str(error)) from error
