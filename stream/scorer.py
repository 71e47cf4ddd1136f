"""The scorer: from `transactions` to one decision each, exactly once."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from threading import Event

from ..errors import ServiceError
from ..infra import health
from ..infra.kafka.topics import Topic
from ..infra.redis import LoadingError
from ..infra.settings import Settings
from ..models.bundle import Contract
from . import metrics
from .codecs.arrivals import Arrivals
from .codecs.avro_decisions import DecisionFormat
from .codecs.outputs import ROUTES, outputs
from .currencies import Rates, convert
from .decider import Decider, Recent
from .feed.coverage import Coverage
from .kafka.batch_size import Pace
from .kafka.sink import Sink
from .kafka.source import Batch, Source
from .profiles.engine import profiles_of
from .profiles.outcome_tables import EVERYONE
from .profiles.packing import Changes
from .profiles.profile import State
from .redaction.tokens import Tokens
from .state.deduplication import deduplicate
from .state.recovery import Recovery
from .state.stores import FORMAT, OF_ANOTHER_TOPIC, Store

TOPICS = (Topic.TRANSACTIONS, *ROUTES.values(), Topic.DEAD_LETTERS, Topic.SCORED, Topic.MODELS)


class Scorer:
    """One member of the scorers' consumer group.

    `decider` is asked before each batch. `store` is called only if there are profiles or counters.
    """

    def __init__(
        self,
        settings: Settings,
        decider: Callable[[], Decider],
        store: Callable[[], Store],
        pace: Pace,
        rates: Callable[[], Rates] = Rates,
    ) -> None:
        self._rates = rates
        self._settings, self._decider, self._store, self._pace = settings, decider, cache(store), pace
        self.written: Counter[str] = Counter()
        """Records committed so far, by topic."""
        self.ready = Event()
        """Set once this scorer has been given partitions."""
        self._recent = Recent()

    def run(self, instance: str, stop: Event) -> None:
        """Score until `stop` is set, finishing the batch in hand. Outages are waited out."""
        self._stop = stop
        self._tokens = tokens = Tokens(self._settings)
        tokens.verify()
        self._recovery = lru_cache(1)(
            partial(Recovery, self._settings, self._pace.duplicate_window, stop, tokens, self._rates)
        )
        metrics.start_counting()
        with suppress(LoadingError):
            self._require_store()  # at the start, a wrong address is no outage
        health.persevere("scoring", partial(self._score, instance), stop)

    def _score(self, instance: str) -> None:
        self._require_store()  # before the group is disturbed
        self._format = DecisionFormat(self._settings)
        sink = Sink(self._settings, f"scorer-{instance}", self.written)
        with closing(Source(self._settings, self._pace)) as source:
            for batch in source.batches(self._stop):
                if self._settle(batch, source, sink):
                    source.advance(batch)
                else:
                    source.rewind(batch)
                self._report(batch, source, sink)

    def _settle(self, batch: Batch, source: Source, sink: Sink) -> bool:
        """Decide and commit one batch. False if nothing of it was written."""
        decider = self._decider()
        contract = decider.decoding
        store, recovery = self._store_for(decider.contract), self._recovery(source.layout.id, contract)
        arrivals = recovery.decoder.decode(batch.records)
        state = self._current_state(store, decider, arrivals, batch, source) if store else State()
        if state is None or (windows := recovery.windows_at(batch.before)) is None or not batch.after:
            return False

        arrivals, batch_ids = deduplicate(arrivals, windows)
        arrivals = replace(arrivals, transactions=convert(arrivals.transactions, contract, self._rates()))
        scored = decider.decide(arrivals.transactions, arrivals.sent_at, arrivals.live, state, self._recent)
        records = outputs(
            arrivals, scored, contract.derived, self._pace.review_window, source.position(batch).headers
        )
        batch.confirm()
        if not sink.commit(self._format.written(records), source.offsets(batch), batch.membership):
            return False

        self._recent = scored.recent
        metrics.show_incidents(scored.recent.feed)
        metrics.count(len(batch.records), arrivals, scored.decisions)
        metrics.FEATURES.count(Coverage.of(arrivals.transactions.features, decider.bundle), recovery.decoder)
        # After the commit: Redis may trail Kafka and catch up, but must never lead it. If this write
        # is refused or never happens, the next batch finds the checkpoints behind, and the windows with them.
        fenced = store if scored.updates else None
        if not fenced or fenced.write(scored.updates, batch.before, batch.after, source.layout.id):
            for partition, reached in batch.after.items():
                windows[partition].remember(batch_ids.get(partition), reached)
        return True

    def _report(self, batch: Batch, source: Source, sink: Sink) -> None:
        if batch.before:
            self.ready.set()
        metrics.show_lag(lags := source.lags())
        if not source.has_joined:
            health.waiting("scoring", "Joining the scorers' group.")
        elif sink.trouble and any(lags.values()):
            health.waiting("scoring", sink.trouble)
        else:
            health.working("scoring")
        decider = self._decider()
        metrics.show_model(decider.bundle.version, decider.policy.version)

    def _require_store(self) -> None:
        if store := self._store_for(self._decider().contract):
            store.read({"merchant": [EVERYONE]})

    def _store_for(self, contract: Contract) -> Store | None:
        if not profiles_of(contract):
            return None
        (store := self._store()).replace_card_numbers(self._tokens)
        return store

    def _current_state(
        self, store: Store, decider: Decider, arrivals: Arrivals, batch: Batch, source: Source
    ) -> State | None:
        """The state as of the committed offsets; None if told to stop, or replaced, before it is rebuilt."""
        contract, topic_id = decider.decoding, source.layout.id
        profiles = profiles_of(decider.contract)
        wanted = profiles.wanted(convert(arrivals.transactions, contract, self._rates()))
        while True:
            state, checkpoints = store.read(wanted, profiles.traffic, batch.before, topic_id)
            lagging = defaultdict[tuple[int, int], list[str]](list)
            for table, reached in checkpoints.items():
                for place in reached.items() - batch.before.items():
                    lagging[place].append(table)
            if not lagging:
                return state
            if self._stop.is_set() or source.is_overtaken(batch):
                return None
            for (partition, checkpoint), tables in sorted(lagging.items()):
                if checkpoint > (committed := batch.before[partition]):
                    raise self._redis_leads(partition, checkpoint, committed)
                if checkpoint == OF_ANOTHER_TOPIC:  # the tables keep what they have, and gain the new topic
                    store.write(
                        dict.fromkeys(tables, Changes()), {partition: checkpoint}, {partition: 0}, topic_id
                    )
                else:
                    recovery = self._recovery(topic_id, contract)
                    recovery.catch_up(store, decider, tables, partition, checkpoint, committed)

    def _redis_leads(self, partition: int, checkpoint: int, committed: int) -> ServiceError:
        return ServiceError(
            f"The profiles in Redis reflect partition {partition} up to offset {checkpoint}, but Kafka has "
            f"it decided only up to {committed}. Going on would count payments twice. Stop all scorers. If "
            "Kafka lost the group's offsets, set them to the checkpoints in Redis. If you mean to decide "
            "from Kafka's offsets on, or this Redis served another Kafka, delete the keys "
            f"{self._settings.prefix}dubio:{FORMAT}:*; the profiles are then rebuilt."
        )
