"""The one engine that computes declared statistics, for training, `predict`, replay and the live scorer."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ...arrays import Bools, Floats
from ...clock import DAY, SECOND
from ...models.bundle import Contract
from ...models.data.profiles import Counter, Entity, Source, Statistic
from ..batches import Transactions
from .card_velocity import CardVelocity
from .entities import keys_of
from .outcome_tables import EVERYONE
from .outcomes import LONGEST_BACKLOG, Outcomes
from .packing import Changes
from .profile import Payments, Rebuilding, State, TrafficProfile
from .shared import SharedOutcomes, shared_table
from .traffic import Traffic
from .travel import Travel
from .uniques import Uniques

BACKLOG = LONGEST_BACKLOG * DAY // SECOND
"""Seconds that an unused value is kept beyond its memory."""

Updates = dict[str, Changes]
"""What a batch adds, by table."""

_name = attrgetter("name")
_KINDS: dict[Source, type[TrafficProfile]] = {
    Source.TRAFFIC: Traffic,
    Source.UNIQUES: Uniques,
    Source.TRAVEL: Travel,
}


class Measured(NamedTuple):
    """A batch's statistics by name, its rows whose profiles are unknown, and what it adds to the tables."""

    columns: dict[str, Floats]
    unknown: Bools
    updates: Updates


class Profiles:
    """Some statistics, grouped by the tables that they are computed from."""

    def __init__(self, statistics: Sequence[Statistic], label_delay: int) -> None:
        of_traffic = defaultdict[tuple[type[TrafficProfile], Entity, Entity, int], list[Statistic]](list)
        of_labels = defaultdict[Entity, list[Statistic]](list)
        of_sums = defaultdict[str, list[Statistic]](list)
        for one in statistics:
            if one.is_shared:
                of_sums[shared_table(one.entity)].append(one)
            elif one.source is Source.OUTCOMES:
                of_labels[one.entity].append(one)
            else:
                kind = CardVelocity if CardVelocity.has(one) else _KINDS[one.source]
                # A table's layout depends on its windows, so a new rule must not add one to a warm table.
                of_traffic[kind, one.entity, one.of, one.seconds * isinstance(one, Counter)].append(one)
        self.traffic: dict[str, TrafficProfile] = {}
        """By table. The scorers write these."""
        for (kind, *_), own in of_traffic.items():
            twin = self.traffic.get(name := kind(own).name)
            self.traffic[name] = kind([*(twin.statistics if twin else ()), *own])
        self.outcomes = [Outcomes(own, label_delay) for own in of_labels.values()]
        """The feedback service writes these."""
        self.shared = [SharedOutcomes(own, label_delay) for own in of_sums.values()]
        """And these, from the sums that a federation sends."""
        self.memory = max((one.memory for one in self.traffic.values()), default=0) * SECOND
        """How far back a payment's traffic reaches."""

    def __bool__(self) -> bool:
        return bool(self.traffic or self.outcomes or self.shared)

    def wanted(self, batch: Transactions) -> dict[str, list[str]]:
        """By table, the keys that the batch reads."""
        wanted = {name: keys_of(batch, one.entity).names for name, one in self.traffic.items()}
        for one in self.outcomes:
            wanted |= {table: [EVERYONE, *keys_of(batch, one.entity).names] for table in one.tables}
        return wanted | {one.table: one.keys(batch) for one in self.shared}

    def measure(self, payments: Payments, state: State) -> Measured:
        measured = Measured({}, np.zeros(len(payments.batch), bool), {})
        for name, profile in self.traffic.items():
            columns, changes = profile.follow(payments, state)
            if isinstance(state.get(name), Rebuilding):
                columns = [np.full_like(one, np.nan) for one in columns]
            measured.updates[name] = changes._replace(lifetime=profile.memory + BACKLOG)
            measured.columns.update(zip(map(_name, profile.statistics), columns, strict=True))
        readers: list[Outcomes | SharedOutcomes] = [*self.outcomes, *self.shared]
        for outcomes in readers:
            columns, unknown = outcomes.read(payments.batch, state)
            measured.columns.update(zip(map(_name, outcomes.statistics), columns, strict=True))
            if np.count_nonzero(unknown) and not all(isinstance(one, Counter) for one in outcomes.statistics):
                measured.unknown[unknown] = True
        return measured

    def count_outcomes(self, batch: Transactions, labels: Floats, label_times: Floats) -> State:
        """A state with no traffic yet, and the outcomes of a whole history."""
        parts = (one.count(batch, labels, label_times) for one in self.outcomes)
        return {name: table for part in parts for name, table in part.items()}


@lru_cache(16)
def profiles_of(contract: Contract) -> Profiles:
    return Profiles(contract.kept, contract.label_delay)


def apply(updates: Updates, state: State) -> None:
    for name, changes in updates.items():
        changes.apply(state.setdefault(name, {}))
