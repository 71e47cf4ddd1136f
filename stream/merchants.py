"""How much a merchant sells, and how much of that was fraud, as far as labels have told.

Payments are counted by merchant and UTC day. A day closes one label delay after its end, with the labels
known by then, and a transaction sees only the days that were closed at its own time.
"""

from collections.abc import Mapping

import numpy as np

from ..models.arrays import Floats, Ints
from .clock import DAY
from .packing import distinct, pack, places, unpack
from .transactions import Transactions

WINDOWS = {"1d": 1, "7d": 7, "30d": 30}
MERCHANT_FEATURES = (
    *(f"merchant_daily_payments_{window}" for window in WINDOWS),
    *(f"merchant_fraud_share_{window}" for window in WINDOWS),
)

BUCKET = np.dtype([("day", "<i4"), ("payments", "<u4"), ("frauds", "<u4")])
"""A merchant's state is its days in this layout, in order."""

EVERYONE = ""
"""The state under this name has a bucket for each day of which labels are known at all."""

LONGEST_LABEL_DELAY = 180 * DAY

_DAYS = 2**23  # more than the calendar has, so that owner × _DAYS + day sorts by owner and then by day


def count_days(batch: Transactions, labels: Floats, label_times: Floats, delay: int) -> dict[str, bytes]:
    """The state of every merchant in a history. A label of no stated time is known after `delay`."""
    days = batch.times // DAY
    known = ~np.isnan(labels) & ~(label_times > (days + 1) * DAY + delay)
    merchants = [EVERYONE, *distinct(batch.merchants)]
    owners = places(batch.merchants, merchants)
    counted = np.isin(days, days[known]) & (owners >= 0) & (batch.amounts >= 0)

    cells = np.concatenate([days[counted], (owners * _DAYS + days)[counted]])
    cells, cell_of_row = np.unique(cells, return_inverse=True)
    buckets = np.empty(len(cells), dtype=BUCKET)
    buckets["day"] = cells % _DAYS
    buckets["payments"] = np.bincount(cell_of_row)
    buckets["frauds"] = np.bincount(cell_of_row, np.tile((known & (labels == 1))[counted], 2))
    return pack(merchants, cells // _DAYS, buckets)


def merge_days(old: Mapping[str, bytes], new: Mapping[str, bytes], delay: int) -> dict[str, bytes]:
    """The merchants of `new`, with their days of `old` that `new` has not counted and that still matter."""
    merchants = list(new)
    parts = (unpack(state, merchants, BUCKET) for state in (new, old))
    owners, buckets = map(np.concatenate, zip(*parts, strict=True))
    _, first = np.unique(owners * _DAYS + buckets["day"], return_index=True)
    oldest = buckets["day"].max(initial=0) - delay // DAY - 2 * WINDOWS["30d"]
    kept = first[buckets["day"][first] >= oldest]
    return pack(merchants, owners[kept], buckets[kept])


def merchant_features(batch: Transactions, state: Mapping[str, bytes], delay: int) -> Floats:
    """The `MERCHANT_FEATURES` of each row; NaN without a merchant, or where no day of a window has labels."""
    merchants = [EVERYONE, *distinct(batch.merchants)]
    owners, buckets = unpack(state, merchants, BUCKET)
    cells = owners * _DAYS + buckets["day"]
    first_open = ((batch.times - delay) // DAY)[:, None]
    bounds = np.stack(np.broadcast_arrays(first_open - list(WINDOWS.values()), first_open))

    def within_windows(field: str, spans: Ints) -> Ints:
        running = np.concatenate([[0], np.cumsum(buckets[field], dtype=np.int64)])
        sums: Ints = running[spans[1]] - running[spans[0]]
        return sums

    owner = places(batch.merchants, merchants)[:, None]
    spans = np.searchsorted(cells, owner * _DAYS + bounds)  # (2, rows, windows)
    payments, frauds = within_windows("payments", spans), within_windows("frauds", spans)
    labelled_days = np.diff(np.searchsorted(cells, bounds), axis=0)[0]
    features = np.hstack([payments / labelled_days.clip(min=1), frauds / payments.clip(min=1)])
    return np.where(np.tile((labelled_days > 0) & (owner >= 0), 2), features, np.nan)
