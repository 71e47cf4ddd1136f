"""A card's traffic, which is exact to the millisecond: its state is its payments themselves.

A transaction sees the payments of its card that arrived before it and are dated within the 30 days up to
its own time. Nothing depends on where a batch ends, so training, a replay and the live scorer agree.
"""

from collections.abc import Sequence
from typing import Annotated, Any
from zlib import crc32

import numpy as np

from ...arrays import Floats
from ...clock import DAY, SECOND
from ...compiled import Matrix, Out, Vector, compiled, subroutine
from ...models.data.profiles import CARD, MERCHANT, Statistic
from .entities import keys_of
from .packing import Arrived, Cells, Changes, Records, changes, span_of, unpack
from .profile import Payments, Readout, State, TrafficProfile, record_of

PAYMENT = np.dtype([("time", "<i8"), ("amount", "<f4"), ("merchant", "<u4")])
"""A card's state is its payments in this layout, in the order they arrived. An unknown amount is NaN."""

MOST_PAYMENTS = 1000
"""The most payments kept for a card, which bounds the cost of one that is used without end."""
LONGEST_WINDOW = 30 * DAY
MEMORY = 35 * DAY
"""How long a payment is kept: the longest window, and five days by which a transaction may be late."""

_MEASURES = record_of(
    "count",
    "total_amount",
    "mean_amount",
    "seconds_since_last",
    "amount_over_usual",
    "merchant_is_new",
)
_Payments = Annotated[Vector[np.void], PAYMENT]


class CardVelocity(TrafficProfile):
    """The exact traffic of cards."""

    name = "card"

    def __init__(self, statistics: Sequence[Statistic]) -> None:
        super().__init__(statistics)
        self.memory = MEMORY // SECOND  # all models share the table, whichever windows they read
        self._readout = Readout(_MEASURES, statistics)

    @staticmethod
    def has(statistic: Statistic) -> bool:
        in_reach = statistic.seconds * SECOND <= LONGEST_WINDOW
        return statistic.entity == CARD and statistic.measure in (_MEASURES.names or ()) and in_reach

    def follow(self, payments: Payments, state: State) -> tuple[list[Floats], Changes]:
        cards, places = keys_of(payments.batch, CARD)
        stored, rows = unpack(state.get(self.name, {}), cards, PAYMENT), places.argsort(kind="stable")
        arriving, found = Cells(places, _as_records(payments)).take(rows), self._readout.blank(len(rows))
        line = np.empty(len(stored.owners) + len(rows), PAYMENT)
        forgotten, gained = np.zeros(len(stored.owners), bool), np.zeros(len(rows), bool)
        _follow(
            *stored, *arriving, rows, payments.counted, self._readout.windows, line, found, forgotten, gained
        )
        arrived = Arrived(cards, rows[gained], arriving.take(gained))
        updates = changes(arrived, stored.take(forgotten), stored.take(rows[:0]), arrived.cells)
        return self._readout.columns(found), updates


def _as_records(payments: Payments) -> Records:
    batch = payments.batch
    records = np.empty(len(batch), dtype=PAYMENT)
    records["time"], records["amount"] = batch.times, np.where(payments.priced, batch.amounts, np.nan)
    names, places = keys_of(batch, MERCHANT)
    records["merchant"] = np.array([*(crc32(name.encode()) or 1 for name in names), 0])[places]
    return records


@compiled
def _follow(
    stored_owners: Vector[np.int64],
    stored: _Payments,
    owners: Vector[np.int64],
    arriving: _Payments,
    rows: Vector[np.int64],
    counted: Vector[np.bool_],
    windows: Vector[np.int64],
    line: Out[_Payments],
    found: Out[Annotated[Matrix[np.void], _MEASURES]],
    forgotten: Out[Vector[np.bool_]],
    gained: Out[Vector[np.bool_]],
) -> None:
    """Measure the `rows`, which are sorted by their cards, and mark the payments that go and that come.

    `line` holds one card at a time: its payments, in the order of their arrival.
    """
    for card in range(owners[-1] + 1 if len(owners) else 0):
        (first, last), (start, end) = span_of(stored_owners, card), span_of(owners, card)
        for at in range(first, last):
            line[at - first] = stored[at]
        length = last - first

        for turn in range(start, end):
            earlier = line[max(length - MOST_PAYMENTS, 0) : length]
            for at, window in enumerate(windows):
                _measure(arriving[turn], earlier, window * SECOND, found[rows[turn], at])
            if counted[rows[turn]]:
                line[length], length = arriving[turn], length + 1

        kept_from = _first_worth_keeping(line[:length])
        for at in range(first, last):
            forgotten[at] = at - first < kept_from
        place = last - first
        for turn in range(start, end):
            if counted[rows[turn]]:
                gained[turn], place = place >= kept_from, place + 1


@subroutine
def _measure(payment: Any, earlier: _Payments, window: int, found: Any) -> None:
    count, priced, visits, total, least_age = 0, 0, 0, 0.0, window
    for other in earlier:
        age = payment["time"] - other["time"]
        if 0 <= age < window:
            count, least_age = count + 1, min(least_age, age)
            visits += other["merchant"] == payment["merchant"]
            if not np.isnan(other["amount"]):
                priced, total = priced + 1, total + other["amount"]
    found["count"], found["total_amount"] = count, total
    found["mean_amount"] = total / priced if priced else np.nan
    found["seconds_since_last"] = least_age / SECOND if count else np.nan
    found["amount_over_usual"] = payment["amount"] / (total / priced) if total > 0 else np.nan
    found["merchant_is_new"] = visits == 0 if payment["merchant"] else np.nan


@subroutine
def _first_worth_keeping(line: _Payments) -> int:
    """A card keeps its latest arrivals, from the first that a window can still reach."""
    newest, first = 0, 0
    for payment in line:
        newest = max(newest, payment["time"])
    while first < len(line) and line[first]["time"] <= newest - MEMORY:
        first += 1
    return max(first, len(line) - MOST_PAYMENTS)
