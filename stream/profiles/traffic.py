"""Traffic of any entity: counts, sums and spread of amounts, and the time since it was first and last seen.

A value's state is a log of cells, each the sum of some payments. Scorers only append to it, so several may
share a value. When it grows long, cells merge into time buckets: fine for the latest, and coarse for the old.
A window therefore starts at the edge of a bucket, and may be longer than its name by one bucket. And a
late row may see payments that are dated after it, within its own bucket, or miss those that are long merged.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...clock import SECOND
from ...models.data.profiles import Statistic, seconds_in
from .entities import keys_of
from .packing import Cells, Changes, Records, changes, places_from_the_end, starts_of_runs, unpack
from .profile import Payments, State, TrafficProfile, table_name
from .ranges import STORED, Events, by_owner_and_time, earlier, rows_by_owner

CELL = np.dtype(
    [(name, "<u4") for name in ("first", "last", "count", "priced")]
    + [(name, "<i8") for name in ("total", "logs", "squares")]
)
"""Its first and last second, its payments, those with an amount, and the sums of those amounts.

The sums are in fixed point, so that they are the same in any order and one huge amount spoils no other.
"""
PER_UNIT, PER_LOG = 1000, 1024
LARGEST_AMOUNT = 1e12
SPARE_CELLS = 32
"""A log may gain this many beyond its buckets before it is merged again."""

_SUMS = ("count", "priced", "total", "logs", "squares")
_BUCKETS = {"7d": "1d", "1d": "1h", "1h": "5m", "1m": "1m"}
"""From a window of this length on, the width of its buckets."""


def bucket_of(window: int) -> int:
    """
    >>> [bucket_of(seconds_in(window)) for window in ("10m", "1h", "1d", "90d")]
    [60, 300, 3600, 86400]
    """
    return next(seconds_in(width) for least, width in _BUCKETS.items() if window >= seconds_in(least))


class Traffic(TrafficProfile):
    """The bucketed traffic of one entity. A value's state is bounded, however busy it is."""

    def __init__(self, statistics: Sequence[Statistic]) -> None:
        super().__init__(statistics)
        self._windows = sorted({one.seconds for one in statistics})
        # The spare buckets are for payments that are late.
        self._buckets = {bucket_of(window): window // bucket_of(window) + 7 for window in self._windows}
        """By width, from fine to coarse, how many buckets with payments are kept."""
        self.name = table_name("traffic", self.entity, self._buckets)

    def follow(self, payments: Payments, state: State) -> tuple[list[Floats], Changes]:
        batch = payments.batch
        keys, places = keys_of(batch, self.entity)
        stored = unpack(state.get(self.name, {}), keys, CELL)
        rows, asking = rows_by_owner(places, batch.times // SECOND)
        counted = payments.counted[rows]
        arriving = Cells(asking.owners[counted], _cells_of(payments, rows[counted]))

        turns = np.concatenate([np.full(len(stored.owners), STORED), asking.turns[counted]])
        seen = _Seen(stored.followed_by(arriving), turns, asking, self._starts(stored, asking, len(keys)))
        features = np.full((len(self.statistics), len(batch)), np.nan)
        amounts = np.where(payments.priced, batch.amounts, np.nan)[rows]
        for feature, statistic in zip(features, self.statistics, strict=True):
            window = self._windows.index(statistic.seconds)
            feature[rows] = seen.measure(statistic.measure, window, amounts)

        due = stored.take(self._are_due(stored, arriving, len(keys))[stored.owners])
        additions = arriving if starts_of_runs(arriving.owners).all() else self._merged(arriving)
        return list(features), changes(keys, due, self._merged(due), additions)

    def _starts(self, stored: Cells, asking: Events, owners: int) -> Ints:
        """(windows, rows). For a very late row, a window stops short of cells that are too coarse for it."""
        merged = stored.take(stored.records["first"] != stored.records["last"])
        first, last = (merged.records[end].astype(np.int64) for end in ("first", "last"))
        starts = []
        for window in self._windows:
            width, fine_from = bucket_of(window), np.zeros(owners, np.int64)
            coarse = first // width != last // width
            np.maximum.at(fine_from, merged.owners[coarse], last[coarse] + 1)
            starts.append(np.maximum((asking.seconds - window) // width * width, fine_from[asking.owners]))
        return np.array(starts)

    def _are_due(self, stored: Cells, arriving: Cells, owners: int) -> Bools:
        """The values whose logs are long, or hold much that no window reaches."""
        now = np.zeros(owners, np.int64)
        now[arriving.owners] = arriving.records["last"]
        due: Bools = np.bincount(stored.owners, minlength=owners) > sum(self._buckets.values()) + SPARE_CELLS
        due[stored.owners[stored.records["last"] < now[stored.owners] - 2 * self.memory]] = True
        return due

    def _merged(self, cells: Cells) -> Cells:
        if not len(cells.owners):
            return cells
        order = by_owner_and_time(cells.owners, cells.records["first"].astype(np.int64)).argsort()
        owners, seconds = cells.owners[order], cells.records["first"][order].astype(np.int64)
        newest = seconds[np.arange(len(owners)) + places_from_the_end(owners)]

        # From the latest cells back, each width takes as many buckets as it may, and leaves the rest.
        waiting = np.flatnonzero(cells.records["last"][order] >= newest - self.memory)
        kept, opens = np.zeros((2, len(owners)), bool)
        for width, most in self._buckets.items():
            is_first = starts_of_runs(by_owner_and_time(owners[waiting], seconds[waiting] // width))
            taken = (places_from_the_end(owners[waiting[is_first]]) < most)[is_first.cumsum() - 1]
            kept[waiting[taken]], opens[waiting[taken & is_first]] = True, True
            waiting = waiting[~taken]

        records, firsts = cells.records.take(order[kept]), np.flatnonzero(opens[kept])
        merged = records.take(firsts)
        merged["last"] = np.maximum.reduceat(records["last"], firsts)
        for name in _SUMS:
            merged[name] = np.add.reduceat(records[name], firsts)
        return Cells(owners[opens], merged)


class _Seen:
    """What each row's windows hold."""

    def __init__(self, cells: Cells, turns: Ints, asking: Events, since: Ints) -> None:
        self._records, self._now, self._shape = cells.records, asking.seconds, since.shape
        events = Events(cells.owners, turns, cells.records["first"].astype(np.int64))
        self._parts = list(earlier(events, asking, since))
        self._sums: dict[str, Ints] = {}

    def measure(self, name: str, window: int, amounts: Floats) -> Floats:
        def mean(field: str) -> Floats:
            priced = self._sum("priced")[window]
            means: Floats = self._sum(field)[window] / np.where(priced > 0, priced, np.nan)
            return means

        match name:
            case "count":
                values = self._sum("count")[window]
            case "total_amount":
                values = self._sum("total")[window] / PER_UNIT
            case "mean_amount":
                values = mean("total") / PER_UNIT
            case "amount_over_usual":
                values = amounts * PER_UNIT / np.where((usual := mean("total")) > 0, usual, np.nan)
            case "amount_spread":
                values = np.sqrt((mean("squares") - mean("logs") ** 2).clip(min=0)) / PER_LOG
            case "seconds_since_first":
                values = self._now - self._ends[0, window]
            case _:
                values = (self._now - self._ends[1, window]).clip(min=0)
        return np.asarray(values, float)

    def _sum(self, field: str) -> Ints:
        if field not in self._sums:
            self._sums[field] = sums = np.zeros(self._shape, np.int64)
            for part in self._parts:
                sums[:, part.rows] += part.sums(self._records[field])
        return self._sums[field]

    @cached_property
    def _ends(self) -> Floats:
        """The first and the last second that each window has seen: (2, windows, rows)."""
        ends = np.full((2, *self._shape), np.nan)
        for part in self._parts:
            rows, has_any = part.rows, part.starts < part.ends
            first = self._records["first"][part.order.take(part.starts, mode="clip")]
            # Cells may overlap, so the one that starts last need not end last.
            last = part.latest(self._records["last"].astype(np.int64))
            ends[0][:, rows] = np.fmin(ends[0][:, rows], np.where(has_any, first, np.nan))
            ends[1][:, rows] = np.fmax(ends[1][:, rows], np.where(has_any, last, np.nan))
        return ends


def _cells_of(payments: Payments, rows: Ints) -> Records:
    cells, priced = np.empty(len(rows), CELL), payments.priced[rows]
    amounts = np.where(priced, payments.batch.amounts[rows], 0).clip(max=LARGEST_AMOUNT)
    logs = np.rint(np.log1p(amounts) * PER_LOG)
    cells["first"] = cells["last"] = payments.batch.times[rows] // SECOND
    cells["count"], cells["priced"], cells["total"] = 1, priced, np.rint(amounts * PER_UNIT)
    cells["logs"], cells["squares"] = logs, logs**2
    return cells
