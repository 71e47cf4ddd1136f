"""Shared outcomes: an entity's statistics over the daily sums of all banks in a federation.

They are measured like a bank's own closed days. A day without a sum is unknown, and never counts as clean.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...arrays import Bools, Floats
from ...clock import DAY, SECOND
from ...models.data.normalisation import fold
from ...models.data.profiles import SHARED, Entity, Statistic
from ..batches import Transactions
from .entities import keys_of
from .outcome_tables import BUCKET, EVERYONE, REPORT
from .outcomes import Outcomes
from .packing import Cells, by_owner_and_time, starts_of_runs, unpack
from .profile import State, table_name
from .sketch import ROWS, cells_of

GRACE = 1
"""Days by which the latest sum may be overdue. Until then, windows end with the one before it."""

_NO_REPORTS = unpack({}, [], REPORT)


class SharedOutcomes:
    """Some statistics of one entity's daily sums, and the table that the feedback service keeps for them."""

    def __init__(self, statistics: Sequence[Statistic], delay: int) -> None:
        self.statistics, self.entity, self.delay = statistics, statistics[0].entity, delay
        self._own = Outcomes([replace(s, measure=s.measure.removeprefix(SHARED)) for s in statistics], delay)
        self.table, self.remembered_days = shared_table(self.entity), self._own.remembered_days
        self._totals = {
            at: one.seconds * SECOND // DAY
            for at, one in enumerate(statistics)
            if one.measure == "shared_frauds"
        }

    def keys(self, batch: Transactions) -> list[str]:
        """`EVERYONE`, and then the cells of each value."""
        return [EVERYONE, *map(str, cells_of(keys_of(batch, self.entity).names).ravel().tolist())]

    def days_read(self, first_time: int, last_time: int) -> range:
        """By payments of this period."""
        longest = max(one.seconds for one in self.statistics) * SECOND // DAY
        return range((first_time - self.delay) // DAY - longest - GRACE, (last_time - self.delay) // DAY)

    def read(self, batch: Transactions, state: State) -> tuple[list[Floats], Bools]:
        """Each statistic for each row, and the rows for which the sums are overdue."""
        cells = unpack(state.get(self.table, {}), self.keys(batch), BUCKET)
        everyone, places = cells.take(cells.owners == 0), keys_of(batch, self.entity).places
        summed, due = everyone.records["day"], (batch.times - self.delay) // DAY - 1
        arrived = summed.searchsorted(due, "right")
        latest = np.append(due.min(initial=0) - GRACE - 1, summed)[arrived]
        overdue = due - latest > GRACE

        days, times = everyone.followed_by(_least(cells, everyone)), batch.times - (due - latest) * DAY
        columns, _ = self._own.measure(days, _NO_REPORTS, np.where(overdue, -1, places), times)
        # A share or a mean can do without one of its days, but a total would be too low.
        for at, window in self._totals.items():
            columns[at][arrived - summed.searchsorted(latest - window, "right") < window] = np.nan
        return columns, overdue & (places >= 0)


def shared_table(entity: Entity) -> str:
    return table_name("shared", tuple(map(fold, entity)))


def _least(cells: Cells, everyone: Cells) -> Cells:
    """Each value's days, from those of its cells. A day that `everyone` lacks is still being written."""
    cells = cells.take((cells.owners > 0) & np.isin(cells.records["day"], everyone.records["day"]))
    owners = (cells.owners + ROWS - 1) // ROWS
    keys = by_owner_and_time(owners, cells.records["day"].astype(np.int64))
    order = keys.argsort()
    firsts = np.flatnonzero(starts_of_runs(keys[order]))
    # If any of its cells is empty, a value had no payment that day.
    whole = firsts[np.diff(firsts, append=len(order)) == ROWS]
    alike = cells.records.take(order[whole[:, None] + np.arange(ROWS)])  # (days of values, ROWS)
    days = alike[:, 0].copy()
    days["payments"], days["frauds"] = alike["payments"].min(1), alike["frauds"].min(1)
    return Cells(owners[order[whole]], days)
