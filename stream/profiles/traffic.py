"""Traffic of any entity: counts, sums and spread of amounts, and the time since it was first and last seen.

A value's state is a log of cells, each the sum of some payments. Scorers only append to it, so several may
share a value. When it grows long, cells merge into time buckets: fine for the latest, and coarse for the old.
A window therefore starts at the edge of a bucket, and may be longer than its name by one bucket. And a
late row may see payments that are dated after it, within its own bucket, or miss those that are long merged.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from ...arrays import Floats
from ...clock import SECOND
from ...compiled import Matrix, Out, Vector, compiled, subroutine
from ...models.data.profiles import Statistic, seconds_in
from .entities import keys_of
from .packing import (
    Arrived,
    Cells,
    Changes,
    bisect,
    by_owner_and_time,
    changes,
    places_from_the_end,
    span_of,
    starts_of_runs,
    unpack,
)
from .profile import Payments, Readout, State, TrafficProfile, record_of, table_name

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

_MEASURES = record_of(
    "count",
    "total_amount",
    "mean_amount",
    "amount_over_usual",
    "amount_spread",
    "seconds_since_first",
    "seconds_since_last",
)
_Cells = Annotated[Vector[np.void], CELL]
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
        self._readout = Readout(_MEASURES, statistics)
        windows = self._readout.windows.tolist()
        self._widths = np.array(list(map(bucket_of, windows)))
        # The spare buckets are for payments that are late.
        self._buckets = {bucket_of(window): window // bucket_of(window) + 7 for window in windows}
        """By width, from fine to coarse, how many buckets with payments are kept."""
        self.name = table_name("traffic", self.entity, self._buckets)

    def follow(self, payments: Payments, state: State) -> tuple[list[Floats], Changes]:
        batch, (keys, places) = payments.batch, keys_of(payments.batch, self.entity)
        stored, rows = unpack(state.get(self.name, {}), keys, CELL), places.argsort(kind="stable")
        owners, seconds = places[rows], batch.times // SECOND
        amounts = np.where(payments.priced, batch.amounts, np.nan).astype(float, copy=False)

        found, cells = self._readout.blank(len(rows)), np.empty(len(rows), CELL)
        line = np.zeros(len(stored.owners) + len(rows) + 1, CELL)
        windows = self._readout.windows, self._widths, np.empty_like(self._widths)
        _follow(*stored, owners, rows, seconds, amounts, payments.counted, *windows, line, cells, found)

        arriving = Cells(owners, cells).take(counted := payments.counted[rows] & (owners >= 0))
        is_due = np.zeros(len(stored.owners), bool)
        _find_due(*stored, *arriving, sum(self._buckets.values()) + SPARE_CELLS, 2 * self.memory, is_due)
        due, is_one_each = stored.take(is_due), len(set(arriving.owners.tolist())) == len(arriving.owners)
        additions = arriving if is_one_each else self._merged(arriving)
        arrived = Arrived(keys, rows[counted], arriving)
        return self._readout.columns(found), changes(arrived, due, self._merged(due), additions)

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


@compiled
def _follow(
    stored_owners: Vector[np.int64],
    stored: _Cells,
    owners: Vector[np.int64],
    rows: Vector[np.int64],
    seconds: Vector[np.int64],
    amounts: Vector[np.float64],
    counted: Vector[np.bool_],
    windows: Vector[np.int64],
    widths: Vector[np.int64],
    fine_from: Out[Vector[np.int64]],
    line: Out[_Cells],
    cells: Out[_Cells],
    found: Out[Annotated[Matrix[np.void], _MEASURES]],
) -> None:
    """Measure the `rows`, which are sorted by their `owners`, and give each its cell.

    `line` holds one owner at a time: an empty cell, and then its cells in time order, as running totals.
    """
    for owner in range(owners[-1] + 1 if len(owners) else 0):
        (first, last), (start, end) = span_of(stored_owners, owner), span_of(owners, owner)
        for at in range(first, last):
            _insert(line, 1 + at - first, stored[at])
        length = 1 + last - first
        for window, width in enumerate(widths):
            fine_from[window] = _fine_from(stored[first:last], width)

        for turn in range(start, end):
            row = rows[turn]
            until = bisect(line["first"], 1, length, seconds[row] + 1)
            for window, width in enumerate(widths):
                edge = max((seconds[row] - windows[window]) // width * width, fine_from[window])
                since = bisect(line["first"], 1, until, edge)
                _measure(line, since, until, seconds[row], amounts[row], found[row, window])
            if counted[row]:
                _describe(cells[turn], seconds[row], amounts[row])
                _insert(line, length, cells[turn])
                length += 1


@subroutine
def _fine_from(cells: _Cells, width: int) -> int:
    """For a very late row, a window stops short of the cells that are too coarse for it."""
    second = 0
    for cell in cells:
        if cell["first"] != cell["last"] and cell["first"] // width != cell["last"] // width:
            second = max(second, cell["last"] + 1)
    return second


@subroutine
def _describe(cell: Any, second: int, amount: float) -> None:
    """Fill the cell of one payment, whose amount may be NaN."""
    is_priced = not np.isnan(amount)
    amount = min(amount, LARGEST_AMOUNT) if is_priced else 0.0
    log = np.rint(np.log1p(amount) * PER_LOG)
    cell["first"], cell["last"], cell["count"], cell["priced"] = second, second, 1, is_priced
    cell["total"], cell["logs"], cell["squares"] = np.rint(amount * PER_UNIT), log, log * log


@subroutine
def _insert(line: _Cells, length: int, cell: Any) -> None:
    """Later cells move up by one, and their totals grow. Most payments come in order, and move none."""
    for at in range(length, 0, -1):
        total, earlier = line[at], line[at - 1]
        total["first"], total["last"] = (
            max(earlier["first"], cell["first"]),
            max(earlier["last"], cell["last"]),
        )
        total["count"], total["priced"] = earlier["count"] + cell["count"], earlier["priced"] + cell["priced"]
        total["total"], total["logs"] = earlier["total"] + cell["total"], earlier["logs"] + cell["logs"]
        total["squares"] = earlier["squares"] + cell["squares"]
        if earlier["first"] <= cell["first"]:
            return


@subroutine
def _measure(line: _Cells, since: int, until: int, now: int, amount: float, found: Any) -> None:
    """Of `line[since:until]`. Differences of whole numbers stay exact, even if a total wraps around."""
    before, after = line[since - 1], line[until - 1]
    priced, total = after["priced"] - before["priced"], after["total"] - before["total"]
    found["count"], found["total_amount"] = after["count"] - before["count"], total / PER_UNIT
    if since < until:
        found["seconds_since_first"] = now - line[since]["first"]
        found["seconds_since_last"] = max(now - after["last"], 0)
    if priced:
        logs, squares = after["logs"] - before["logs"], after["squares"] - before["squares"]
        found["mean_amount"] = total / priced / PER_UNIT
        found["amount_over_usual"] = amount * PER_UNIT / (total / priced) if total > 0 else np.nan
        found["amount_spread"] = np.sqrt(max(squares / priced - (logs / priced) ** 2, 0.0)) / PER_LOG


@compiled
def _find_due(
    owners: Vector[np.int64],
    stored: _Cells,
    arriving_owners: Vector[np.int64],
    arriving: _Cells,
    most_cells: int,
    greatest_age: int,
    is_due: Out[Vector[np.bool_]],
) -> None:
    """Mark the cells of the logs that gain something, and are long or hold much that no window reaches."""
    for turn, owner in enumerate(arriving_owners):
        if turn + 1 == len(arriving_owners) or arriving_owners[turn + 1] != owner:
            start, end = span_of(owners, owner)
            due = end - start > most_cells
            for at in range(start, end):
                due |= stored[at]["last"] < arriving[turn]["last"] - greatest_age
            for at in range(start, end):
                is_due[at] = due
