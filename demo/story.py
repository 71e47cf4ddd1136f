"""The demo: learn from the past of a history, then stream its future through the real scorer."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

import msgspec

from ..errors import ServiceError
from ..infra import kafka
from ..infra.builtin import builtin_broker
from ..infra.settings import Settings
from ..infra.topics import Topic
from ..models.bundle import Bundle
from ..models.policy import Policy
from ..models.progress import Progress
from ..models.recipes import DEFAULT
from ..models.storage import save_bundle
from ..offline.history import History
from ..offline.period import Period
from ..offline.publishing import paced, transaction_events
from ..offline.reading import read_history
from ..offline.training import contract_of, derive_period, train
from ..stream.decider import Decider
from ..stream.derivation import State
from ..stream.messages import Decision
from ..stream.outputs import ROUTES
from ..stream.scorer import Pace, Scorer
from ..stream.source import is_record
from ..stream.stores import MemoryStore
from .simulator import simulate
from .tally import Tally

QUICK = replace(DEFAULT, members=3, epochs=4)
LEARNED_SHARE = 0.8
MOST_STREAMED = 20_000
RATE = 1000
MOST_IN_FLIGHT = 1000
"""The built-in broker drops what is not read in time."""
PATIENCE = 60


@dataclass(frozen=True)
class Stage:
    """A trained model, its warm state, and the transactions still to come."""

    bundle: Bundle
    state: State
    future: History

    def tally(self) -> Tally:
        return Tally(dict(zip(self.future.transactions.ids, (self.future.labels == 1).tolist(), strict=True)))


def simulated_history(folder: Path) -> History:
    simulate(cards=1500, days=45).to_parquet(file := folder / "history.parquet")
    return read_history([file])


def set_stage(history: History, folder: Path, progress: Progress) -> Stage:
    now = int(len(history) * LEARNED_SHARE)
    past, contract = Period(history[:now], 0), contract_of(history)
    bundle, _ = train(past, contract, QUICK, progress=progress)
    whole = Period(history[: now + MOST_STREAMED], now)
    state = whole.starting_state(contract)
    derive_period(past, contract, state)
    return Stage(save_bundle(bundle, folder / "model"), state, whole.rows)


class Show:
    """The scorer at work on the built-in broker, between a payment system's producer and its consumer."""

    def __init__(self, settings: Settings, scoring: Future[None], tally: Tally) -> None:
        self.settings, self._scoring, self._tally = settings, scoring, tally
        self._producer = kafka.producer(settings)
        self._consumer = kafka.consumer(settings, "demo", {"fetch.wait.max.ms": 10})
        self._consumer.assign(kafka.partitions(settings, *(topic.value for topic in ROUTES.values())))
        self._decode = msgspec.json.Decoder(Decision).decode

    def stream(self, history: History) -> None:
        """Send the transactions, and return when all are decided."""
        events = paced(transaction_events(history.transactions), rate=RATE, sleep=self.listen)
        for transaction_id, (_, record) in zip(history.transactions.ids, events, strict=True):
            self._tally.sent(transaction_id)
            kafka.send(self._producer, Topic.TRANSACTIONS, record.key, record.value)
            self._wait_for(MOST_IN_FLIGHT)
        self._wait_for(0)

    def listen(self, seconds: float) -> None:
        """Count the decisions that come in this time."""
        if self._scoring.done():
            self._scoring.result()
        for record in filter(is_record, self._consumer.consume(MOST_IN_FLIGHT, seconds)):
            self._tally.decided(self._decode(record.value() or b""))

    def close(self) -> None:
        self._consumer.close()

    def _wait_for(self, in_flight: int) -> None:
        deadline = time.monotonic() + PATIENCE
        while self._tally.in_flight > in_flight:
            self.listen(0.01)
            if time.monotonic() > deadline:
                raise ServiceError(f"The scorer has left transactions undecided for {PATIENCE} seconds.")


@contextmanager
def running(stage: Stage, tally: Tally) -> Iterator[Show]:
    stop = Event()
    with builtin_broker() as settings, ThreadPoolExecutor(1) as background:
        scorer = Scorer(settings, Decider(stage.bundle, Policy()), MemoryStore(stage.state), Pace())
        scoring = background.submit(scorer.run, "demo", stop)
        try:
            with closing(Show(settings, scoring, tally)) as show:
                while not scorer.ready.is_set():
                    show.listen(0.05)
                yield show
        finally:
            stop.set()
