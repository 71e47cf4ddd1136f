"""Card velocity features: counts and mean amounts of a card's earlier payments, over sliding windows.

A transaction sees the payments of its card that arrived before it and are dated within the 30 days up to
its own time. Nothing depends on where a batch ends, so training, a replay and the live scorer agree.
"""

from collections.abc import Mapping
from zlib import crc32

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...clock import DAY, HOUR, SECOND
from ..batches import Transactions
from .packing import Records, pack, unpack

WINDOWS = {"1h": HOUR, "1d": DAY, "7d": 7 * DAY, "30d": 30 * DAY}
CARD_FEATURES = (
    *(f"card_count_{window}" for window in WINDOWS),
    *(f"card_mean_amount_{window}" for window in WINDOWS),
    "card_seconds_since_last",
    "card_amount_over_usual",
    "card_merchant_is_new",
)

PAYMENT = np.dtype([("time", "<i8"), ("amount", "<f4"), ("merchant", "<u4")])
"""A card's state is its payments in this layout, in the order they arrived. An unknown amount is NaN."""

MOST_PAYMENTS = 1000
"""The most payments kept for a card, which bounds the cost of one that is used without end."""
MEMORY = 35 * DAY
"""How long a payment is kept: the longest window, and five days by which a transaction may be late."""

_PAIRS_AT_ONCE = 2**15


def card_features(
    batch: Transactions, spending: Bools, state: Mapping[str, bytes], unpriced: Bools | None = None
) -> tuple[Floats, dict[str, bytes]]:
    """The `CARD_FEATURES` of each row, NaN without a card, and the new state of the batch's cards.

    Only rows marked as `spending` are remembered, and `unpriced` ones without their amounts.
    """
    cards, card_of_row = batch.card_keys
    rows = np.flatnonzero(card_of_row >= 0)
    arriving = _as_payments(batch)[rows]
    if unpriced is not None:
        arriving["amount"][unpriced[rows]] = np.nan

    # One line of payments, sorted by card and then by arrival.
    owners, remembered = unpack(state, cards, PAYMENT)
    counted = np.concatenate([np.ones(len(owners), dtype=bool), spending[rows]])
    owners = np.concatenate([owners, card_of_row[rows]])
    order = np.argsort(owners, kind="stable")
    counted_before = np.empty_like(order)
    counted_before[order] = np.cumsum(counted[order]) - counted[order]
    order = order[counted[order]]
    owners, line = owners[order], np.concatenate([remembered, arriving]).take(order)

    # Each row looks back along the line, as far as its card goes.
    ends = counted_before[len(remembered) :]
    starts = np.maximum(np.searchsorted(owners, card_of_row[rows]), ends - MOST_PAYMENTS)
    features = np.full((len(batch), len(CARD_FEATURES)), np.nan)
    for part in np.array_split(np.arange(len(rows)), (ends - starts).sum() // _PAIRS_AT_ONCE + 1):
        features[rows[part]] = _look_back(arriving[part], line, starts[part], ends[part])

    kept = _worth_keeping(owners, line, len(cards))
    return features, pack(cards, owners[kept], line.compress(kept))


def _as_payments(batch: Transactions) -> Records:
    payments = np.empty(len(batch), dtype=PAYMENT)
    payments["time"], payments["amount"] = batch.times, batch.amounts
    names, places = batch.merchant_keys
    payments["merchant"] = np.array([*(crc32(name.encode()) or 1 for name in names), 0])[places]
    return payments


def _look_back(payments: Records, line: Records, starts: Ints, ends: Ints) -> Floats:
    """Pair each payment with each of `line[start:end]`, and sum the pairs up: (payments, features)."""
    rows, lengths = len(payments), ends - starts
    firsts = np.cumsum(lengths) - lengths
    earlier = line.take(np.arange(lengths.sum()) + np.repeat(starts - firsts, lengths))
    # Unsigned, so that a payment dated later counts as older than any window.
    ages = (np.repeat(payments["time"], lengths) - earlier["time"]).view(np.uint64)

    # Windows nest, so a pair is counted in the shortest that holds it, and the counts are cumulated.
    cells = len(WINDOWS) + 1  # the last is for the pairs that none holds
    cell = np.repeat(np.arange(rows) * cells, lengths)
    cell += sum((ages >= window).view(np.int8) for window in WINDOWS.values())

    def by_window(pairs: Ints, weights: Floats | None = None) -> Floats:
        sums: Floats = np.bincount(pairs, weights, rows * cells).reshape(rows, cells)[:, :-1].cumsum(1, float)
        return sums

    counts, unpriced = by_window(cell), np.isnan(earlier["amount"])
    priced = counts - by_window(cell[unpriced])
    means = by_window(cell, np.where(unpriced, 0, earlier["amount"])) / np.where(priced > 0, priced, np.nan)
    over_usual = payments["amount"] / np.where(means[:, -1] > 0, means[:, -1], np.nan)

    least_age = np.minimum.reduceat(np.append(ages, np.uint64(MEMORY)), firsts)
    since_last = np.where(counts[:, -1] > 0, least_age / SECOND, np.nan)

    visits = by_window(cell[np.repeat(payments["merchant"], lengths) == earlier["merchant"]])[:, -1]
    is_new = np.where(payments["merchant"] != 0, visits == 0, np.nan)
    return np.column_stack([counts, means, since_last, over_usual, is_new])


def _worth_keeping(owners: Ints, line: Records, cards: int) -> Bools:
    """Each card's latest arrivals, from the first that a window can still reach."""
    place = np.arange(len(line))
    newest, first = np.zeros(cards, dtype=np.int64), np.full(cards, len(line))
    np.maximum.at(newest, owners, line["time"])
    recent = line["time"] > newest[owners] - MEMORY
    np.minimum.at(first, owners[recent], place[recent])
    ends = np.searchsorted(owners, np.arange(cards), side="right")
    kept: Bools = place >= np.maximum(first, ends - MOST_PAYMENTS)[owners]
    return kept
