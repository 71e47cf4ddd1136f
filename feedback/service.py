"""The feedback service: the ledger, the loop and the cases, on Kafka."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from threading import Event
from typing import Literal

from filelock import FileLock, Timeout

from ..errors import InputError, ServiceError
from ..infra.settings import Settings
from ..infra.topics import Topic
from ..stream.announcements import Announcer, Listener
from ..stream.outputs import ROUTES
from ..stream.stores import Store
from .intake import Intake
from .ledger import Ledger
from .loop import Loop, Plan
from .registry import Registry
from .review.clerk import clerking
from .worker import Worker

TOPICS = (Topic.SCORED, Topic.LABELS, Topic.MODELS, Topic.DEAD_LETTERS, *ROUTES.values())

_log = logging.getLogger(__name__)


class Feedback:
    def __init__(
        self,
        settings: Settings,
        plan: Plan,
        store: Callable[[], Store],
        device: Literal["auto", "cpu", "cuda"] = "auto",
    ) -> None:
        self._settings, self._costs = settings, plan.policy.costs
        self.ledger, self.registry = Ledger(settings.ledger), Registry(settings.registry)
        self._worker = Worker(self.ledger, self.registry, device)
        self.loop = Loop(plan, self.ledger, self.registry, store, self._worker)

    def run(self, stop: Event, interval: float, skip_lost: bool = False, cases: bool = True) -> None:
        """Until `stop` is set. Every `interval` seconds, the ledger is written and acted on."""
        announcer, loop = Announcer(self._settings), self.loop
        with (
            self._sole_writer(),
            self._clerk(skip_lost) if cases else nullcontext() as clerk,
            closing(Intake(self._settings, self.ledger, skip_lost)) as intake,
            closing(Listener(self._settings)) as listener,
            closing(self._worker),
        ):
            _log.info("Keeping the ledger in %s.", self.ledger.folder)
            intake.read_for(0, stop)
            while not stop.is_set():
                if clerk and clerk.done():
                    clerk.result()
                self._adopt_first_model(listener)
                loop.tick(self.ledger.now)
                if loop.champion:
                    announcer.bundle(self.registry.folder / loop.champion.version, loop.champion.version)
                announcer.support(self.registry.folder / "support", loop.support)
                announcer.policy(loop.policy)
                intake.read_for(interval, stop)

    def _clerk(self, skip_lost: bool) -> AbstractContextManager[Future[None]]:
        has_run_before = self.ledger.scored.mark.entries > 0
        return clerking(self._settings, self._costs, has_run_before=has_run_before, skip_lost=skip_lost)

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
