"""A day's payments and frauds by value of an entity, as a count-min sketch: what federated banks add up.

A value counts in one cell of each row. Other values may share a cell, so the least of its cells is its count,
which only a cap or an erasure makes too low. Sketches add cell by cell, and hold no id.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from ...arrays import Floats, Ints
from ...clock import DAY
from .outcome_tables import BUCKET, EVERYONE
from .packing import Cells, Keys, pack

# Part of the formats of the charter and of stored sums.
ROWS, BITS = 3, 18
CELLS = ROWS << BITS
PAYMENTS_PER_FRAUD = 200
"""A bank's cap on payments, as a multiple of its cap on frauds."""

Sketch = NDArray[np.uint32]
"""(2, CELLS): payments, and the frauds among them."""

_ROW = np.arange(ROWS, dtype=np.uint64)


class DailySum(NamedTuple):
    """The cells that are not empty, of the sum of some banks' sketches."""

    cells: NDArray[np.uint32]
    counts: NDArray[np.uint32]  # (2, cells)

    @classmethod
    def of(cls, sketch: Sketch) -> Self:
        cells = np.flatnonzero(sketch[0])
        return cls(cells.astype(np.uint32), sketch.take(cells, axis=1))

    def within(self, cells: Ints) -> "DailySum":
        kept = np.isin(self.cells, cells, kind="table")
        return DailySum(self.cells[kept], self.counts[:, kept])

    def without(self, cells: Ints) -> "DailySum":
        """Less the counts of the value that has these cells. If others fill all of them, they lose some."""
        counts, own = self.counts.copy(), np.isin(self.cells, cells)
        counts[:, own] -= counts[:, own].min(1, keepdims=True)
        left = counts[0] > 0
        return DailySum(self.cells[left], counts[:, left].clip(max=counts[0, left]))


def cells_of(values: Sequence[str]) -> Ints:
    """(values, ROWS)"""
    hashes = np.array([xxh3_64_intdigest(one.encode(errors="surrogatepass")) for one in values], np.uint64)
    within_row = hashes[:, None] >> _ROW * np.uint64(BITS) & np.uint64(2**BITS - 1)
    return (_ROW << np.uint64(BITS) | within_row).astype(np.int64)


def daily_sketches(times: Ints, keys: Keys, amounts: Floats, labels: Floats) -> Iterator[tuple[int, Sketch]]:
    """Of each day that has any label, in order. Without one, a day's frauds are unknown and not zero."""
    days, cells = times // DAY, cells_of(keys.names)
    counted = (amounts >= 0) & (keys.places >= 0)
    for day in np.unique(days[~np.isnan(labels)]).tolist():
        sketch, rows = np.zeros((2, CELLS), np.uint32), np.flatnonzero(counted & (days == day))
        for counts, some in zip(sketch, (rows, rows[labels[rows] == 1]), strict=True):
            np.add.at(counts, cells[keys.places[some]].ravel(), np.uint32(1))
        yield day, sketch


def capped(sketch: Sketch, most_frauds: int) -> Sketch:
    """With each cell scaled down to the caps, which keeps its share of fraud, and at least one fraud.

    >>> capped(np.uint32([[3, 40, 9000, 50_000, 1], [1, 20, 18, 24, 2]]), most_frauds=5).tolist()
    [[3, 10, 1000, 1000, 1], [1, 5, 2, 1, 1]]
    """
    sketch = np.stack([sketch[0], np.minimum(*sketch)])
    caps = np.array([[PAYMENTS_PER_FRAUD * most_frauds], [most_frauds]])
    over = np.flatnonzero((sketch[0] > caps.item(0)) | (sketch[1] > caps.item(1)))
    large = sketch[:, over]
    sketch[:, over] = (large / (large / caps).max(0)).round().clip(min=large > 0)
    return sketch


def table_of(sums: Mapping[int, DailySum]) -> dict[str, bytes]:
    """The days of every cell, as the store holds them. Those of `EVERYONE` are the days that have a sum."""
    days = sorted(sums)
    if not days:
        return {}
    cells = np.concatenate([np.full(len(days), -1), *(sums[day].cells for day in days)])
    buckets = np.zeros(len(cells), BUCKET)
    buckets["day"] = np.concatenate([days, np.repeat(days, [len(sums[day].cells) for day in days])])
    counts = np.hstack([sums[day].counts for day in days])
    buckets["payments"][len(days) :], buckets["frauds"][len(days) :] = counts
    used, owners = np.unique(cells, return_inverse=True)
    names = [EVERYONE, *map(str, used[1:].tolist())]
    return pack(names, Cells(owners, buckets).take(owners.argsort(kind="stable")))
