"""The scorer: from `transactions` to one decision each, exactly once."""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from functools import cache, lru_cache
from threading import Event

from confluent_kafka import KafkaException, TopicPartition

from ..errors import ServiceError
from ..infra.settings import Settings
from ..infra.topics import Topic
from ..models.bundle import Contract
from . import metrics
from .decider import Decider
from .decoding import Arrivals, Decoder
from .derivation import State
from .outputs import ROUTES, outputs
from .pace import Pace
from .recovery import catch_up
from .sink import Sink, TransactionExpiredError
from .source import Batch, Source
from .stores import FORMAT, Store

TOPICS = (Topic.TRANSACTIONS, *ROUTES.values(), Topic.DEAD_LETTERS, Topic.SCORED, Topic.MODELS)

_log = logging.getLogger(__name__)


class Scorer:
    """One member of the scorers' consumer group.

    `decider` is asked before each batch. `store` is called only for a model with cards or merchants.
    """

    def __init__(
        self, settings: Settings, decider: Callable[[], Decider], store: Callable[[], Store], pace: Pace
    ) -> None:
        self._settings, self._decider, self._store, self._pace = settings, decider, cache(store), pace
        self._decoder = lru_cache(1)(Decoder)
        self.written: Counter[str] = Counter()
        """Records committed so far, by topic."""
        self.ready = Event()
        """Set once this scorer has been given partitions."""

    def run(self, instance: str, stop: Event) -> None:
        """Score until `stop` is set, finishing the batch in hand."""
        self._store_for(
            self._decider().bundle.contract
        )  # a wrong address fails before the group is disturbed
        while not stop.is_set():
            try:
                self._score(Sink(self._settings, f"scorer-{instance}", self.written), stop)
            except TransactionExpiredError:
                _log.warning("A transaction stayed open too long. Going on from what Kafka has committed.")
            except KafkaException as failure:
                raise ServiceError(f"Kafka stops this scorer: {failure.args[0].str()}") from failure

    def _score(self, sink: Sink, stop: Event) -> None:
        with closing(Source(self._settings, self._pace)) as source:
            for batch in source.batches(stop):
                if batch.before:
                    self.ready.set()
                if self._settle(batch, source, sink, stop):
                    source.advance(batch)
                else:
                    source.rewind(batch)

    def _settle(self, batch: Batch, source: Source, sink: Sink, stop: Event) -> bool:
        """Decide and commit one batch. False if nothing of it was written."""
        decider = self._decider()
        contract = decider.bundle.contract
        store = self._store_for(contract)
        arrivals = self._decoder(contract.schema).decode(batch.records)
        state = self._current_state(store, contract, arrivals, batch, source, stop) if store else State()
        if state is None or not batch.records:
            return False
        scored = decider.decide(arrivals.transactions, arrivals.sent_at, arrivals.live, state)
        records = outputs(arrivals, scored, contract.derived, self._pace.review_window)
        offsets = [TopicPartition(source.topic, *place) for place in batch.after.items()]
        if not sink.commit(records, offsets, batch.membership):
            return False
        # After the commit: Redis may trail Kafka and catch up, but must never lead it. If this write
        # is refused or never happens, the next batch finds the checkpoints behind.
        if store and contract.roles.card:
            store.write(scored.cards, batch.before, batch.after)
        metrics.count(scored.decisions)
        return True

    def _store_for(self, contract: Contract) -> Store | None:
        return self._store() if contract.roles.card or contract.roles.merchant else None

    def _current_state(
        self, store: Store, contract: Contract, arrivals: Arrivals, batch: Batch, source: Source, stop: Event
    ) -> State | None:
        """The state as of the committed offsets; None if told to stop, or replaced, before it is rebuilt."""
        if not contract.roles.card:  # the checkpoints stay behind, so a later model's cards are rebuilt
            return store.read(arrivals.transactions, [])[0]
        while True:
            state, checkpoints = store.read(arrivals.transactions, batch.before)
            if checkpoints == batch.before:
                return state
            if stop.is_set() or source.committed_in_kafka(batch.before) != batch.before:
                return None
            for partition, committed in batch.before.items():
                if (checkpoint := checkpoints[partition]) > committed:
                    raise self._redis_leads(partition, checkpoint, committed)
                if checkpoint < committed:
                    catch_up(self._settings, store, contract, partition, checkpoint, committed, stop)

    def _redis_leads(self, partition: int, checkpoint: int, committed: int) -> ServiceError:
        return ServiceError(
            f"The cards in Redis reflect partition {partition} up to offset {checkpoint}, but Kafka has it "
            f"decided only up to {committed}. Going on would count payments twice. Stop all scorers. If "
            "Kafka lost the group's offsets, set them to the checkpoints in Redis. If you mean to decide "
            "from Kafka's offsets on, or this Redis served another Kafka, delete the keys "
            f"{self._settings.prefix}dubio:{FORMAT}:card*; the cards are then rebuilt from Kafka."
        )
