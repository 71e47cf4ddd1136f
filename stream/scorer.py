"""The scorer: from `transactions` to one decision each, exactly once."""

import logging
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import chain
from operator import itemgetter
from threading import Event

from ..clock import SECOND
from ..errors import OutageError, ServiceError
from ..infra import health
from ..infra.kafka.topics import Topic
from ..infra.records import Fields
from ..infra.redis import LoadingError
from ..infra.settings import Settings
from ..models.hardware import Threads
from . import metrics
from .codecs.arrivals import Arrivals
from .codecs.avro_decisions import DecisionFormat
from .codecs.json import Decoder
from .codecs.outputs import ROUTES, outputs
from .currencies import Rates, convert
from .decider import Decider, Recent
from .feed.coverage import Coverage
from .kafka.batch_size import Pace
from .kafka.sink import Sink
from .kafka.source import Batch, Source
from .profiles.engine import Updates, profiles_of
from .profiles.packing import Changes
from .profiles.profile import State
from .redaction.tokens import Tokens
from .rollout.announcements import Announcer, Listener
from .state.answers import ANSWERS, stored_answers
from .state.claims import keys_of_ids
from .state.deduplication import adopted_claims, deduplicate
from .state.pending import marks_of
from .state.recovery import Recovery
from .state.stores import FORMAT, OF_ANOTHER_TOPIC, MemoryStore, Store

TOPICS = (Topic.TRANSACTIONS, *ROUTES.values(), Topic.DEAD_LETTERS, Topic.SCORED, Topic.MODELS)

_log = logging.getLogger(__name__)


class Scorer:
    """One member of the scorers' consumer group.

    `decider` is asked before each batch. `store` connects to Redis, which a model without profiles can lack.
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
        self._settings, self._decider, self._shared, self._pace = settings, decider, cache(store), pace
        self.written: Counter[str] = Counter()
        """Records committed so far, by topic."""
        self.ready = Event()
        """Set once this scorer has been given partitions."""
        self._recent, self._threads = Recent(), Threads()
        self._remembering: Future[None] | None = None
        self._own: MemoryStore | None = None
        """For its claims, if the deployment has no Redis."""

    def run(self, instance: str, stop: Event) -> None:
        """Score until `stop` is set, finishing the batch in hand. Outages are waited out."""
        self._stop, self._tokens = stop, Tokens(self._settings)
        self._tokens.verify()
        self._decoder = lru_cache(1)(partial(Decoder.of, tokens=self._tokens))
        metrics.start_counting()
        self._choose_store()
        health.persevere("scoring", partial(self._score, instance), stop)

    def _score(self, instance: str) -> None:
        self._store_for(self._decider()).read({ANSWERS: [""]})  # before the group is disturbed
        self._format = DecisionFormat(self._settings)
        sink = Sink(self._settings, f"scorer-{instance}", self.written)
        with closing(Source(self._settings, self._pace)) as source, ThreadPoolExecutor(1) as self._background:
            for batch in source.batches(self._stop):
                self._threads.suit(len(batch.records))
                if self._settle(batch, source, sink):
                    source.advance(batch)
                else:
                    source.rewind(batch)
                self._report(batch, source, sink)
            self._finish_remembering()

    def _settle(self, batch: Batch, source: Source, sink: Sink) -> bool:
        """Decide and commit one batch. False if nothing of it was written."""
        decider, topic_id, lifetime = self._decider(), source.layout.id, self._pace.claim_lifetime
        store, decoder = self._store_for(decider), self._decoder(decider.decoding)
        decoded = decoder.decode(batch.records)
        self._finish_remembering()
        if (state := self._current_state(store, decider, decoded, batch, source)) is None or not batch.after:
            return False
        batch.confirm()  # before an id is claimed for a record of this topic
        claim = partial(store.claim, lifetime=lifetime, before=batch.before)
        if not (arrivals := deduplicate(decoded, topic_id, claim)):
            return False

        converted = convert(arrivals.transactions, decider.contract, self._rates())
        arrivals, answered = replace(arrivals, transactions=converted), list(arrivals.served)
        scored = decider.decide(
            converted, arrivals.sent_at, arrivals.live, state, self._recent, answered=answered
        )
        position, derived = source.position(batch).headers, decider.contract.derived
        records = outputs(arrivals, scored, derived, self._pace.review_window, position)
        if not sink.commit(self._format.written(chain(*records)), source.offsets(batch), batch.membership):
            return False

        self._recent = scored.recent
        metrics.show_incidents(scored.recent.feed)
        metrics.count(len(batch.records), arrivals, scored.decisions)
        metrics.FEATURES.count(Coverage.of(converted.features, decider.bundle), decoder)
        # After the commit: Redis may trail Kafka and catch up, but must never lead it. If this write
        # is refused or never happens, the next batch finds the checkpoints behind.
        updates = scored.updates | {ANSWERS: self._answers(store, arrivals, records.decisions, topic_id)}
        remember = partial(self._remember, store, arrivals, updates, batch, topic_id)
        self._remembering = self._background.submit(remember)  # while the next batch is fetched and decoded
        return True

    def _finish_remembering(self) -> None:
        if remembering := self._remembering:
            self._remembering = None
            remembering.result()

    def _answers(self, store: Store, arrivals: Arrivals, decisions: list[Fields], topic_id: str) -> Changes:
        """Not in the background, where each block's compression would then wait its turn for the GIL."""
        lifetime, live, texts = self._pace.claim_lifetime, arrivals.live, map(itemgetter(2), decisions)
        answers = zip(arrivals.partitions[live].tolist(), arrivals.offsets[live].tolist(), texts, strict=True)
        return stored_answers(topic_id, () if store is self._own else answers, lifetime // SECOND)

    def _remember(
        self, store: Store, arrivals: Arrivals, updates: Updates, batch: Batch, topic_id: str
    ) -> None:
        adopted, lifetime = adopted_claims(arrivals, topic_id), self._pace.claim_lifetime
        marks = marks_of(claim.token for claim in adopted.values())
        if store.write(updates, batch.before, batch.after, topic_id, marks) and adopted:
            # Their answers are now stored with all others, in a fraction of the memory.
            keys = keys_of_ids(arrivals.transactions.ids[list(adopted)].tolist())
            store.claim(keys, [claim._replace(answer=b"").bid for claim in adopted.values()], lifetime)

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

    def _choose_store(self) -> None:
        """At the start, a wrong address is no outage. But a deployment may never have had a Redis."""
        needs_redis = bool(profiles_of(self._decider().contract))
        try:
            if needs_redis or self._settings.has_redis:
                self._shared()
        except LoadingError:
            pass
        except OutageError as error:
            with closing(Listener(self._settings)) as listener:
                if needs_redis or listener.claims_in_redis:
                    raise
            _log.warning(
                "Going on without Redis, so a repeat is noticed only within its partition. %s", error
            )
            self._own = MemoryStore({})
            return
        Announcer(self._settings).claims_in_redis(self._settings.has_redis)
        self._own = None if self._settings.has_redis else MemoryStore({})

    def _store_for(self, decider: Decider) -> Store:
        if self._own and not profiles_of(decider.contract):
            return self._own
        (store := self._shared()).replace_card_numbers(self._tokens)
        self._own = None
        return store

    def _current_state(
        self, store: Store, decider: Decider, arrivals: Arrivals, batch: Batch, source: Source
    ) -> State | None:
        """The state as of the committed offsets; None if told to stop, or replaced, before it is rebuilt."""
        contract, topic_id = decider.bundle.contract, source.layout.id
        profiles = profiles_of(decider.contract)
        wanted = profiles.wanted(convert(arrivals.transactions, contract, self._rates()))
        while True:
            state, lags = store.read_current(wanted, [*profiles.traffic, ANSWERS], batch.before, topic_id)
            if not lags:
                return state
            if self._stop.is_set() or source.is_overtaken(batch):
                return None
            recovery = Recovery(self._settings, topic_id, self._pace.claim_lifetime, self._rates, self._stop)
            for partition, checkpoint, tables, behind in lags:
                if checkpoint > (committed := batch.before[partition]):
                    raise self._redis_leads(partition, checkpoint, committed)
                if checkpoint == OF_ANOTHER_TOPIC:  # the tables keep what they have, and gain the new topic
                    behind.write(
                        dict.fromkeys(tables, Changes()), {partition: checkpoint}, {partition: 0}, topic_id
                    )
                else:
                    decoder, offsets = self._decoder(contract), range(checkpoint, committed)
                    recovery.catch_up(behind, decider, decoder, tables, partition, offsets)

    def _redis_leads(self, partition: int, checkpoint: int, committed: int) -> ServiceError:
        return ServiceError(
            f"Redis reflects partition {partition} up to offset {checkpoint}, but Kafka has "
            f"it decided only up to {committed}. Going on would count payments twice. Stop all scorers. If "
            "Kafka lost the group's offsets, set them to the checkpoints in Redis. If you mean to decide "
            "from Kafka's offsets on, or this Redis served another Kafka, delete the keys "
            f"{self._settings.prefix}dubio:{FORMAT}:*; the profiles are then rebuilt."
        )
