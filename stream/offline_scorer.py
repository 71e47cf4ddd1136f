"""Deciding batch after batch without Kafka, as `predict`, `evaluate`, `replay` and the demo do."""

from ..arrays import Bools, Ints
from .batches import Transactions
from .decider import NOTHING_YET, Decider, Recent, Scored
from .profiles.engine import profiles_of
from .state.stores import Store


class OfflineScorer:
    """A scorer without Kafka.

    Like the live one, it carries the profiles and the recent traffic from batch to batch.
    """

    def __init__(self, decider: Decider, store: Store, recent: Recent = NOTHING_YET) -> None:
        self.decider, self.recent, self._store = decider, recent, store

    def decide(self, batch: Transactions, sent_at: Ints, live: Bools) -> Scored:
        state, _ = self._store.read(profiles_of(self.decider.contract).wanted(batch))
        scored = self.decider.decide(batch, sent_at, live, state, self.recent)
        self._store.write(scored.updates, {}, {})
        self.recent = scored.recent
        return scored
