"""A card's traffic, which is exact to the millisecond: its state is its payments themselves.

A transaction sees the payments of its card that arrived before it and are dated within the 30 days up to
its own time. Nothing depends on where a batch ends, so training, a replay and the live scorer agree.
"""

from collections.abc import Sequence
from zlib import crc32

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...clock import DAY, SECOND
from ...models.data.profiles import CARD, MERCHANT, Statistic
from .entities import keys_of
from .packing import Cells, Changes, Records, changes, unpack
from .profile import Payments, State, TrafficProfile

PAYMENT = np.dtype([("time", "<i8"), ("amount", "<f4"), ("merchant", "<u4")])
"""A card's state is its payments in this layout, in the order they arrived. An unknown amount is NaN."""

MOST_PAYMENTS = 1000
"""The most payments kept for a card, which bounds the cost of one that is used without end."""
LONGEST_WINDOW = 30 * DAY
MEMORY = 35 * DAY
"""How long a payment is kept: the longest window, and five days by which a transaction may be late."""

_MEASURES = (
    "count",
    "total_amount",
    "mean_amount",
    "seconds_since_last",
    "amount_over_usual",
    "merchant_is_new",
)
_PAIRS_AT_ONCE = 2**15


class CardVelocity(TrafficProfile):
    """The exact traffic of cards."""

    name = "card"

    def __init__(self, statistics: Sequence[Statistic]) -> None:
        super().__init__(statistics)
        self.memory = MEMORY // SECOND  # all models share the table, whichever windows they read
        self._windows = sorted({one.seconds * SECOND for one in statistics} | {LONGEST_WINDOW})

    @staticmethod
    def has(statistic: Statistic) -> bool:
        in_reach = statistic.seconds * SECOND <= LONGEST_WINDOW
        return statistic.entity == CARD and statistic.measure in _MEASURES and in_reach

    def follow(self, payments: Payments, state: State) -> tuple[list[Floats], Changes]:
        cards, card_of_row = keys_of(payments.batch, CARD)
        rows = np.flatnonzero(card_of_row >= 0)
        arriving = Cells(card_of_row[rows], _as_records(payments).take(rows))

        # One line of payments, sorted by card and then by arrival.
        stored = unpack(state.get(self.name, {}), cards, PAYMENT)
        line = stored.followed_by(arriving)
        counted = np.concatenate([np.ones(len(stored.owners), dtype=bool), payments.counted[rows]])
        order = line.owners.argsort(kind="stable")
        counted_before = np.empty_like(order)
        counted_before[order] = np.cumsum(counted[order]) - counted[order]
        line = line.take(order := order[counted[order]])

        # Each row looks back along the line, as far as its card goes.
        ends = counted_before[len(stored.owners) :]
        starts = np.maximum(line.owners.searchsorted(arriving.owners), ends - MOST_PAYMENTS)
        features = np.full((len(self.statistics), len(card_of_row)), np.nan)
        for part in np.array_split(np.arange(len(rows)), (ends - starts).sum() // _PAIRS_AT_ONCE + 1):
            found = self._look_back(arriving.records[part], line.records, starts[part], ends[part])
            features[:, rows[part]] = found

        kept, is_new = _worth_keeping(line, len(cards)), order >= len(stored.owners)
        forgotten, gained = line.take(~kept & ~is_new), line.take(kept & is_new)
        return list(features), changes(cards, forgotten, line.take(rows[:0]), gained)

    def _look_back(self, payments: Records, line: Records, starts: Ints, ends: Ints) -> list[Floats]:
        """Pair each payment with each of `line[start:end]`, and sum the pairs up."""
        rows, lengths = len(payments), ends - starts
        firsts = np.cumsum(lengths) - lengths
        earlier = line.take(np.arange(lengths.sum()) + np.repeat(starts - firsts, lengths))
        # Unsigned, so that a payment dated later counts as older than any window.
        ages = (np.repeat(payments["time"], lengths) - earlier["time"]).view(np.uint64)

        # Windows nest, so a pair is counted in the shortest that holds it, and the counts are cumulated.
        cells = len(self._windows) + 1  # the last is for the pairs that none holds
        cell = np.repeat(np.arange(rows) * cells, lengths)
        cell += sum((ages >= window).view(np.int8) for window in self._windows)

        def by_window(pairs: Ints, weights: Floats | None = None) -> Floats:
            sums: Floats = (
                np.bincount(pairs, weights, rows * cells).reshape(rows, cells).T[:-1].cumsum(0, float)
            )
            return sums

        counts, unpriced = by_window(cell), np.isnan(earlier["amount"])
        priced = counts - by_window(cell[unpriced])
        totals = by_window(cell, np.where(unpriced, 0, earlier["amount"]))
        means = totals / np.where(priced > 0, priced, np.nan)
        least_age = np.minimum.reduceat(np.append(ages, np.uint64(MEMORY)), firsts)
        visits = by_window(cell[np.repeat(payments["merchant"], lengths) == earlier["merchant"]])
        measures = {
            "count": counts,
            "total_amount": totals,
            "mean_amount": means,
            "seconds_since_last": np.where(counts > 0, least_age / SECOND, np.nan),
            "amount_over_usual": payments["amount"] / np.where(means > 0, means, np.nan),
            "merchant_is_new": np.where(payments["merchant"] != 0, visits == 0, np.nan),
        }
        return [measures[one.measure][self._windows.index(one.seconds * SECOND)] for one in self.statistics]


def _as_records(payments: Payments) -> Records:
    batch = payments.batch
    records = np.empty(len(batch), dtype=PAYMENT)
    records["time"], records["amount"] = batch.times, np.where(payments.priced, batch.amounts, np.nan)
    names, places = keys_of(batch, MERCHANT)
    records["merchant"] = np.array([*(crc32(name.encode()) or 1 for name in names), 0])[places]
    return records


def _worth_keeping(line: Cells, cards: int) -> Bools:
    """Each card's latest arrivals, from the first that a window can still reach."""
    owners, times, place = line.owners, line.records["time"], np.arange(len(line.owners))
    newest, first = np.zeros(cards, dtype=np.int64), np.full(cards, len(owners))
    np.maximum.at(newest, owners, times)
    recent = times > newest[owners] - MEMORY
    np.minimum.at(first, owners[recent], place[recent])
    ends = owners.searchsorted(np.arange(cards), side="right")
    kept: Bools = place >= np.maximum(first, ends - MOST_PAYMENTS)[owners]
    return kept
