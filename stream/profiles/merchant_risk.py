"""Merchant risk features: a merchant's volume and its share of fraud, from delayed labels.

Payments are counted by merchant and UTC day. A day closes one label delay after its end, with the labels
known by then, and a transaction sees only the days that were closed at its own time.
"""

from collections.abc import Mapping

import numpy as np

from ...arrays import Floats, Ints, Texts
from ...clock import DAY
from ..batches import Transactions
from .packing import Keys, pack, unpack

WINDOWS = {"1d": 1, "7d": 7, "30d": 30}
MERCHANT_FEATURES = (
    *(f"merchant_daily_payments_{window}" for window in WINDOWS),
    *(f"merchant_fraud_share_{window}" for window in WINDOWS),
    "merchant_latest_fraud_share",
    "merchant_days_since_first_fraud",
)

BUCKET = np.dtype([("day", "<i4"), ("payments", "<u4"), ("frauds", "<u4")])
"""A merchant's state is its days in this layout, in order."""

EVERYONE = ""
"""The state under this name has a bucket for each day of which labels are known at all."""

LONGEST_LABEL_DELAY = 180 * DAY

REMEMBERED_DAYS = 65
"""Days kept before the one being closed: the longest window, and the longest backlog that Kafka can hold."""

_DAYS = 2**23  # more than the calendar has, so that owner × _DAYS + day sorts by owner and then by day


def count_history(batch: Transactions, labels: Floats, label_times: Floats, delay: int) -> dict[str, bytes]:
    """The state of every merchant in a history. A label of no stated time is known after `delay`."""
    too_late = label_times > (batch.times // DAY + 1) * DAY + delay
    return count_days(batch.times, batch.merchants, batch.amounts, np.where(too_late, np.nan, labels))


def count_days(times: Ints, names: Texts, amounts: Floats, labels: Floats) -> dict[str, bytes]:
    """The state of every merchant, from its payments and the labels known when their days closed."""
    days, known = times // DAY, ~np.isnan(labels)
    merchants, owners = _with_everyone(Keys.of(names))
    counted = np.isin(days, days[known]) & (owners >= 0) & (amounts >= 0)

    cells = np.concatenate([days[counted], (owners * _DAYS + days)[counted]])
    cells, cell_of_row = np.unique(cells, return_inverse=True)
    buckets = np.empty(len(cells), dtype=BUCKET)
    buckets["day"] = cells % _DAYS
    buckets["payments"] = np.bincount(cell_of_row)
    buckets["frauds"] = np.bincount(cell_of_row, np.tile((known & (labels == 1))[counted], 2))
    return pack(merchants, cells // _DAYS, buckets)


def merge_days(old: Mapping[str, bytes], new: Mapping[str, bytes]) -> dict[str, bytes]:
    """The merchants of `new`, with their days of `old` that `new` has not counted and that still matter."""
    merchants = list(new)
    parts = [unpack(state, merchants, BUCKET) for state in (new, old)]
    oldest = parts[0][1]["day"].min(initial=_DAYS) - REMEMBERED_DAYS
    owners, buckets = np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
    _, first = np.unique(owners * _DAYS + buckets["day"], return_index=True)
    kept = first[buckets["day"][first] >= oldest]
    return pack(merchants, owners[kept], buckets[kept])


def merchant_features(batch: Transactions, state: Mapping[str, bytes], delay: int) -> Floats:
    """The `MERCHANT_FEATURES` of each row; NaN without a merchant, or where no day of a window has labels."""
    merchants, places = _with_everyone(batch.merchant_keys)
    owners, buckets = unpack(state, merchants, BUCKET)
    cells = owners * _DAYS + buckets["day"]
    owner = places[:, None]
    first_open = ((batch.times - delay) // DAY)[:, None]
    bounds = first_open - [*WINDOWS.values(), 0]  # the first day of each window, and the day after all
    labelled = np.searchsorted(cells, bounds)  # EVERYONE is owner 0
    labelled_days = labelled[:, -1:] - labelled[:, :-1]
    # In the order of the cells, which keeps the search in the cache.
    found, order = np.empty(bounds.shape, np.int64), np.argsort(owner[:, 0])
    found[order] = np.searchsorted(cells, (owner * _DAYS + bounds)[order])
    starts, ends = found[:, :-1], found[:, -1:]  # in buckets

    payments, frauds = (np.append(0, buckets[name].cumsum(dtype=np.int64)) for name in ("payments", "frauds"))

    def fraud_share(starts: Ints, ends: Ints) -> Floats:
        share: Floats = (frauds[ends] - frauds[starts]) / (payments[ends] - payments[starts]).clip(min=1)
        return share

    # A small merchant's last day or week is often empty. Its latest day with a payment, and how long
    # its fraud has lasted, tell whether a breach goes on.
    start, end = starts[:, -1:], ends[:, -1:]
    latest_share = fraud_share(np.maximum(start, end - 1), end)
    first_fraud = np.searchsorted(frauds, frauds[start], side="right") - 1
    lasted = np.where(first_fraud < end, first_open - np.append(buckets["day"], 0)[first_fraud], 0)

    volume = (payments[ends] - payments[starts]) / labelled_days.clip(min=1)
    known = np.hstack([labelled_days, labelled_days, labelled_days[:, [-1, -1]]]) > 0
    features = np.hstack([volume, fraud_share(starts, ends), latest_share, lasted])
    return np.where(known & (owner >= 0), features, np.nan)


def _with_everyone(keys: Keys) -> Keys:
    return Keys([EVERYONE, *keys.names], np.where(keys.places < 0, -1, keys.places + 1))
