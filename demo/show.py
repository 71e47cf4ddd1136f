"""The demo's run: the scorer and the feedback service on the built-in broker, fed with a history."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import NoReturn

import msgspec
import numpy as np

from ..errors import ServiceError
from ..feedback.service import Feedback
from ..infra.kafka import clients
from ..infra.kafka.reading import is_record
from ..infra.kafka.topics import Topic
from ..infra.local.mock_broker import builtin_broker
from ..infra.settings import Settings
from ..offline import publishing
from ..offline.history import History
from ..offline.publishing import in_time_order, label_events, paced, transaction_events
from ..stream.codecs.messages import Decision
from ..stream.codecs.outputs import ROUTES
from ..stream.decider import Decider
from ..stream.kafka.batch_size import Pace
from ..stream.profiles.profile import State
from ..stream.rollout.hot_swap import hot_swapping
from ..stream.scorer import Scorer
from ..stream.state.stores import MemoryStore
from .partners import THEIR_FRAUD, join
from .stage import Stage
from .totals import Totals

TRICKLE = 8
MOST_IN_FLIGHT = 1000
"""The built-in broker drops what is not read in time."""
LAST_ACT = 0.7
"""The share of the stream at which it waits for a retraining, to have something left for the new model."""
PATIENCE = 60


class Show:
    """The demo's payment system: it sends transactions and labels, and counts the decisions that return."""

    def __init__(
        self,
        settings: Settings,
        decider: Callable[[], Decider],
        feedback: Feedback,
        services: list[Future[None]],
        totals: Totals,
    ) -> None:
        self.settings, self._feedback, self._services, self._totals = settings, feedback, services, totals
        self.decider = decider
        self._producer = clients.producer(settings)
        self._consumer = clients.consumer(settings, "demo", {"fetch.wait.max.ms": 10})
        self._consumer.assign(clients.partitions(settings, *(topic.value for topic in ROUTES.values())))
        self._decode = msgspec.json.Decoder(Decision).decode
        self._next_look = 0.0

    def stream(self, history: History, label_delay: int, rate: float) -> None:
        """Send the transactions, and the labels that come in their time; return when all are decided."""
        payments = transaction_events(history.transactions, history.roles)
        events = list(in_time_order(payments, _labels_after(history, label_delay)))
        times, ids = history.transactions.times, iter(history.transactions.ids)
        pause = times[int(LAST_ACT * len(times))]
        self._play((event for event in events if event.time < pause), ids, rate)
        # On a busy machine the feedback service trails the stream, and has yet to begin.
        deadline = time.monotonic() + PATIENCE / 2
        while self._feedback.loop.is_retraining or (not self._rulings() and time.monotonic() < deadline):
            self.listen(1)
        self._play((event for event in events if pause <= event.time <= times[-1]), ids, rate)

    def federate(self, stage: Stage) -> None:
        """Join the partners' federation, and then stream the payments that follow the round."""
        before, totals, registry = self.decider(), self._totals, self._feedback.registry
        for totals.news in join(self.settings, before.bundle, stage.size, stage.seed):
            if registry.read().champion != before.bundle.version:
                break
        while self.decider().bundle.version != registry.read().champion:
            self.listen(0.1)

        # What the scorer would have done without the round, on the same payments and the same state.
        batch, theirs = stage.encore.transactions, stage.encore.fraud_types == THEIR_FRAUD
        would = before.decide(batch, batch.times, theirs, stage.state).decisions
        totals.watched = THEIR_FRAUD
        totals.of_watched["stopped_before"] = int((would.reviewed | would.declined).sum())
        self._play(transaction_events(batch), iter(batch.ids), stage.size.rate)

    def tally(self, period: History, watched: str) -> Totals:
        """Stream these payments without their labels, and count them apart from all before."""
        self._totals = totals = Totals.of(period)
        totals.watched = watched
        self._play(transaction_events(period.transactions), iter(period.transactions.ids), MOST_IN_FLIGHT)
        return totals

    def report(self, frauds: History) -> None:
        """Send these payments' labels at once."""
        self._play(_labels_after(frauds, 0), iter(()), MOST_IN_FLIGHT)

    def wait_until(self, is_done: Callable[[], bool], what: str, pause: float = 0.1) -> None:
        deadline = time.monotonic() + PATIENCE
        while not is_done():
            self.listen(pause)
            if time.monotonic() > deadline:
                raise ServiceError(f"The demo has waited {PATIENCE} seconds for {what}.")

    def linger(self, rest: History) -> NoReturn:
        """Stream the remaining payments slowly, and then keep listening until interrupted."""
        self._play(transaction_events(rest.transactions, rest.roles), iter(rest.transactions.ids), TRICKLE)
        while True:
            self.listen(0.1)

    def _play(self, events: Iterable[publishing.Event], ids: Iterator[str], rate: float) -> None:
        for _, (topic, key, value, _) in paced(events, rate=rate, sleep=self.listen):
            if topic is Topic.TRANSACTIONS:
                self._totals.sent(next(ids))
            else:
                self._totals.labels += 1
            clients.send(self._producer, topic, key, value)
            self._wait_for(MOST_IN_FLIGHT)
        self._wait_for(0)

    def listen(self, seconds: float) -> None:
        """Count the decisions that come in this time."""
        for service in filter(Future.done, self._services):
            service.result()
        for record in filter(is_record, self._consumer.consume(MOST_IN_FLIGHT, seconds)):
            if (decision := self._decode(record.value() or b"")).decided_by in ("model", "rule"):
                self._totals.decided(decision)
        if time.monotonic() > self._next_look:
            self._next_look = time.monotonic() + 0.25
            is_retraining = self._feedback.loop.is_retraining
            self._totals.news = "Retraining…" if is_retraining else "".join(self._rulings()[-1:])

    def close(self) -> None:
        self._consumer.close()

    def _rulings(self) -> list[str]:
        return [event.why for event in self._feedback.registry.read().events if event.snapshot]

    def _wait_for(self, in_flight: int) -> None:
        self.wait_until(lambda: self._totals.in_flight <= in_flight, "the scorer's decisions", 0.01)


def _labels_after(history: History, delay: int) -> Iterator[publishing.Event]:
    return label_events(replace(history, label_times=np.full(len(history), np.nan)), delay)


@contextmanager
def running(stage: Stage, totals: Totals, home: Path) -> Iterator[Show]:
    """Start the broker, the scorer and the feedback service, and yield once the scorer is ready."""
    stop, plan = Event(), stage.plan
    with (
        builtin_broker(home) as settings,
        hot_swapping(settings, stage.bundle, plan.policy, stop) as decider,
        ThreadPoolExecutor(2) as background,
    ):
        assert decider
        scorer = Scorer(settings, decider, lambda: MemoryStore(stage.state), Pace())
        # The demo's days pass in seconds, too fast to count merchants in: the stage has their days ready.
        feedback = Feedback(settings, plan, lambda: MemoryStore(State()), "cpu")
        feedback.registry.adopt(stage.bundle, "The demo started with it.")
        services = [background.submit(scorer.run, "demo", stop), background.submit(feedback.run, stop, 1)]
        try:
            with closing(Show(settings, decider, feedback, services, totals)) as show:
                while not scorer.ready.is_set():
                    show.listen(0.05)
                yield show
        finally:
            stop.set()
