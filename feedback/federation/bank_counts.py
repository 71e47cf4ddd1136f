"""A bank's part in shared outcomes: it counts the closed days of its ledger, and keeps their sums."""

from functools import lru_cache

import numpy as np

from ...clock import DAY
from ...infra.settings import Settings
from ...models.federated.spec import Charter
from ...stream.profiles.entities import keys_of
from ...stream.profiles.sketch import DailySum, daily_sketches
from ..ledger.ledger import Ledger
from ..ledger.rederivation import only, transactions_of
from ..ledger.shared_sums import SharedSums, first_kept_day
from ..retraining.registry import Registry
from .messages import SHARED_DAYS
from .sealing import SharingKey


class BankCounts:
    """The days that a bank can give and wants to have, by its own clock and whatever it is asked."""

    def __init__(self, settings: Settings, charter: Charter, key: SharingKey) -> None:
        self._ledger, self._registry = Ledger(settings.ledger), Registry(settings.registry)
        self._sharing, self._key = charter.sharing, key
        self._delay = charter.layout.description.conventions.label_delay
        self._sums = [SharedSums(self._ledger, entity) for entity in self._sharing.entities]
        self._contract = lru_cache(1)(
            lambda version: charter.contract_for(self._registry.load(version).contract)
        )
        self._refused = set[int]()

    def lacking(self) -> list[int]:
        """The closed days whose sums it has not had."""
        if not self._ledger.exists or not self._registry.read().champion:
            return []
        with self._ledger.held():
            first_open = (self._ledger.now - self._delay) // DAY
        held = set.intersection(*(set(sums.days()) for sums in self._sums)) | self._refused
        first = max(first_open - SHARED_DAYS, first_kept_day(self._ledger))
        return [day for day in range(first, first_open) if day not in held]

    def countable(self, days: list[int]) -> list[int]:
        """Those on which it has payments."""
        if not days:
            return []
        with self._ledger.held():
            paid = self._ledger.rows_by_day(days[0] * DAY, (days[-1] + 1) * DAY - 1)
        return [day for day in days if paid[day]]

    def count(self, day: int) -> bytes | None:
        """Its sealed sketches. None if the day is open, has its sum already, or has no label."""
        if day not in self.lacking():
            return None
        with (ledger := self._ledger).held():
            facts = ledger.closing_facts(day * DAY, (day + 1) * DAY - 1, self._delay)
            # Only a label confirms a fraud. A decline without one is no clean payment either.
            facts = facts[facts.label.notna() | ~facts.declined]
            own = only(self._contract(self._registry.read().champion), self._sharing.statistics())
            batch, entries = transactions_of(ledger, facts.entry.to_numpy(), own)
        labels = facts.set_index("entry").label.reindex(entries).to_numpy(float, na_value=np.nan)
        sketches = [
            sketch
            for entity in self._sharing.entities
            for _, sketch in daily_sketches(batch.times, keys_of(batch, entity), batch.amounts, labels)
        ]
        return self._key.seal(day, sketches) if sketches else None

    def keep(self, day: int, total: bytes) -> str | None:
        """Returns the fault of a sum that is unfit. That day then stays unknown."""
        if day not in self.lacking():
            return None
        try:
            sketches = self._key.open(day, total)
        except ValueError as error:
            self._refused.add(day)
            return str(error)
        for sums, sketch in zip(self._sums, sketches, strict=True):
            if day not in sums.days():  # or it would bring back what was erased from that one
                sums.keep(day, DailySum.of(sketch), self._delay)
        return None
