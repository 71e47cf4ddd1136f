"""Warming the traffic profiles of a new model or rule from the ledger, before scorers are told of it.

A scorer would rebuild them from Kafka by itself. But it decides nothing meanwhile, and Kafka holds less.
"""

import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...clock import SECOND
from ...errors import InputError
from ...infra.kafka import clients
from ...infra.kafka.topic_watch import TopicWatch
from ...infra.kafka.topics import Topic
from ...infra.settings import Settings
from ...models.bundle import Bundle, Contract
from ...models.data.profiles import Counter
from ...stream.kafka.positions import GROUP, Offsets, committed
from ...stream.profiles.card_velocity import CardVelocity
from ...stream.profiles.engine import BACKLOG, profiles_of
from ...stream.profiles.packing import Changes
from ...stream.profiles.profile import State, TrafficProfile
from ...stream.profiles.traffic import bucket_of
from ...stream.rollout.announcements import ModelLocation
from ...stream.state.stores import Store
from ..ledger.ledger import Ledger
from ..ledger.rederivation import followed, only, transactions_of

QUICKLY_REREAD = 100_000
"""Records, which take a scorer seconds. So a rollback soon after a promotion waits for no warm-up."""

_log = logging.getLogger(__name__)


class Cut(NamedTuple):
    """How far the scorers had decided, and the ledger had been written, at one moment."""

    topic_id: str
    offsets: Offsets
    entries: int


class WarmUp:
    """Says whether the profiles of a model and the counters of the rules are ready, and makes them so."""

    def __init__(self, settings: Settings, ledger: Ledger, store: Callable[[], Store]) -> None:
        self._settings, self._ledger, self._store = settings, ledger, store
        self._ready: tuple[str, Contract] | None = None
        self._cut: Cut | None = None

    def is_ready(
        self,
        bundle: Bundle,
        wanted: Sequence[Counter],
        serving: ModelLocation | None,
        kept: Sequence[Counter],
    ) -> bool:
        """Whether scorers can go from `serving` with the `kept` counters to `bundle` with the `wanted` ones.

        Warming takes two calls. The ledger must catch up between them, to hold all of the cut.
        """
        contract = bundle.contract.counting(wanted)
        if (bundle.version, contract) != self._ready and (tables := unkept(bundle, wanted, serving, kept)):
            cut = self._cut or self._cut_now()
            if cold := self._cold(tables, cut):
                if not self._cut:
                    self._cut = cut
                    return False
                self._warm(contract, cold, cut)
        self._ready, self._cut = (bundle.version, contract), None
        return True

    def _cut_now(self) -> Cut:
        topic, entries = Topic.TRANSACTIONS.named(self._settings), self._ledger.scored.mark.entries
        layout = TopicWatch(self._settings, topic).layouts[topic]
        with closing(clients.consumer(self._settings, GROUP)) as group:
            return Cut(layout.id, committed(group, topic, layout.id, range(layout.partitions)), entries)

    def _cold(self, tables: Collection[str], cut: Cut) -> list[str]:
        if not any(cut.offsets.values()):
            return []
        _, checkpoints = self._store().read({}, tables, cut.offsets, cut.topic_id)
        reached = {table: sum(offsets.values()) for table, offsets in checkpoints.items()}
        return [
            name for name, n in reached.items() if n <= 0 or sum(cut.offsets.values()) - n > QUICKLY_REREAD
        ]

    def _warm(self, contract: Contract, tables: list[str], cut: Cut) -> None:
        ledger, store, traffic = self._ledger, self._store(), profiles_of(contract).traffic
        own = only(contract, [one for table in tables for one in traffic[table].statistics])
        entries = ledger.entries_since(ledger.now - max(_reach(traffic[table]) for table in tables) * SECOND)
        places = ledger.rows(entries, pa.schema({"partition": pa.int32(), "offset": pa.int64()})).to_pandas()
        is_later = (places.entry >= cut.entries) & (
            places.offset >= places.partition.map(cut.offsets).fillna(0)
        )
        _log.info("Warming %d new profiles with %d payments of the ledger.", len(tables), (~is_later).sum())
        state = State()
        for some in np.array_split(places.entry[~is_later].to_numpy(), len(places) // 2**20 + 1):
            for _ in followed(transactions_of(ledger, some, own)[0], own, state):
                pass
        for table in tables:
            store.clear(table)
            store.put(table, state.get(table, {}), traffic[table].memory + BACKLOG)
        store.write(
            dict.fromkeys(tables, Changes()), dict.fromkeys(cut.offsets, 0), cut.offsets, cut.topic_id
        )


def unkept(
    bundle: Bundle, wanted: Sequence[Counter], serving: ModelLocation | None, kept: Sequence[Counter]
) -> set[str]:
    """The tables that no scorer writes yet. While that cannot be told, none may be touched."""
    tables = set(profiles_of(bundle.contract.counting(wanted)).traffic)
    if not tables or not serving:
        return tables
    try:
        contract = (bundle if serving.version == bundle.version else serving.load()).contract
    except (InputError, OSError):
        return set()
    return tables - profiles_of(contract.counting(kept)).traffic.keys()


def _reach(profile: TrafficProfile) -> int:
    """Seconds of the ledger to read. A rule's own table does without the days kept for late payments."""
    if isinstance(profile, CardVelocity) or not all(isinstance(one, Counter) for one in profile.statistics):
        return profile.memory
    return max(one.seconds + bucket_of(one.seconds) for one in profile.statistics)
