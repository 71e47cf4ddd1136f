"""The two tables behind an entity's outcomes, counted from payments and their labels.

`days` has each value's payments and frauds by UTC day. A day closes one label delay after its end, with the
labels known by then. `reports` has each fraud at the moment when it became known, however soon or late.
"""

from collections.abc import Mapping

import numpy as np

from ...arrays import Floats, Ints
from ...clock import DAY, SECOND
from .packing import Cells, Keys, by_owner_and_time, pack, places_from_the_end, starts_of_runs, unpack

BUCKET = np.dtype([("day", "<i4"), ("payments", "<u4"), ("frauds", "<u4")])
REPORT = np.dtype([("second", "<u4"), ("frauds", "<u4")])
"""`second` is the first in which its frauds count."""

EVERYONE = ""
"""The key of all values together. Its days are those of which labels are known at all."""

EXACT_REPORTS = 32
"""So many of a value's latest keep their own times. The others are merged by day."""


def count_days(times: Ints, keys: Keys, amounts: Floats, labels: Floats) -> dict[str, bytes]:
    """The days of every value, from its payments and the labels known when their days closed."""
    days, known = times // DAY, ~np.isnan(labels)
    names, owners = with_everyone(keys)
    counted = np.isin(days, days[known]) & (amounts >= 0)
    owned = counted & (owners >= 0)

    cells = np.concatenate([days[counted], by_owner_and_time(owners, days)[owned]])
    cells, first_rows, cell_of_row = np.unique(cells, return_index=True, return_inverse=True)
    buckets = np.empty(len(cells), dtype=BUCKET)
    buckets["day"] = np.concatenate([days[counted], days[owned]])[first_rows]
    buckets["payments"] = np.bincount(cell_of_row)
    buckets["frauds"] = np.bincount(cell_of_row, np.concatenate([labels[counted], labels[owned]]) == 1)
    owners = np.concatenate([np.zeros(counted.sum(), np.int64), owners[owned]])[first_rows]
    return pack(names, Cells(owners, buckets))


def merge_days(old: Mapping[str, bytes], new: Mapping[str, bytes], remembered: int) -> dict[str, bytes]:
    """The values of `new`, with their days of `old` that it lacks, up to so many days before its first."""
    names = list(new)
    counted = unpack(new, names, BUCKET)
    cells = counted.followed_by(unpack(old, names, BUCKET))
    days = cells.records["day"].astype(np.int64)
    _, first = np.unique(by_owner_and_time(cells.owners, days), return_index=True)
    oldest = days[: len(counted.owners)].min(initial=np.iinfo(np.int32).max) - remembered
    return pack(names, cells.take(first[days[first] >= oldest]))


def count_reports(known_at: Ints, keys: Keys, *, merged: bool = True) -> dict[str, bytes]:
    """The reports of every value, from its frauds and when each became known."""
    names, owners = with_everyone(keys)
    seconds = (known_at // SECOND + 1).clip(max=2**32 - 1)  # never at the very moment of its own payment
    seconds = np.concatenate([seconds, seconds[owners >= 0]])
    owners = np.concatenate([np.zeros_like(owners), owners[owners >= 0]])
    order = by_owner_and_time(owners, seconds).argsort()
    owners, seconds = owners[order], seconds[order]

    alone = (places_from_the_end(owners) < EXACT_REPORTS) | (not merged)
    firsts = np.flatnonzero(alone | starts_of_runs(by_owner_and_time(owners, seconds * SECOND // DAY)))
    reports = np.empty(len(firsts), REPORT)
    reports["frauds"] = frauds = np.diff(firsts, append=len(owners))
    # A value's frauds must never count too soon. Everyone's only say from when labels are heard at all.
    reports["second"] = seconds[np.where(owners[firsts] == 0, firsts, firsts + frauds - 1)]
    return pack(names, Cells(owners[firsts], reports))


def with_everyone(keys: Keys) -> Keys:
    """`EVERYONE` is owner 0."""
    return Keys([EVERYONE, *keys.names], np.where(keys.places < 0, -1, keys.places + 1))
