"""Finding the ledger's rows that predate a feature, where null means "not sent yet" and not "no value"."""

from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from ... import clock
from ...arrays import Bools, Ints
from ...models.data.normalisation import fold
from ...stream.codecs.scored import FEATURE
from .ledger import Ledger

EXPECTED_VALUES = 20
"""A run of nulls is no chance if it should have held this many values."""


def feature_gaps(ledger: Ledger, rows: pa.Table) -> dict[str, Bools]:
    """For each feature that some of these rows predate, those rows. They are in time order, with `entry`.

    Where the serving model read a feature, a null is what it decided on, and so is no gap.
    """
    partial = [n for n in rows.column_names if n.startswith(FEATURE) and 0 < rows[n].null_count < len(rows)]
    layouts = ledger.layouts(rows["entry"].to_numpy()) if partial else []
    stored = [(set(map(fold, schema.names)), own) for schema, own in layouts]
    times, gaps = rows["timestamp"].cast(pa.int64()).to_numpy(), {}
    for name in partial:
        if unread := [own for names, own in stored if fold(name) not in names]:
            gap = unsent(rows[name].is_valid().to_numpy(), times) & in_any(unread, len(rows))
            if gap.any():
                gaps[name.removeprefix(FEATURE)] = gap
    return gaps


def unsent(stated: Bools, times: Ints) -> Bools:
    """The runs without a value that are too long for chance: before the first value, or of over a day.

    >>> rows = np.arange(100)
    >>> [int(unsent(stated, rows).sum()) for stated in (rows >= 40, rows % 9 == 8)]
    [40, 0]
    """
    ends = np.flatnonzero(stated)
    starts = np.append(0, ends[:-1] + 1)
    lengths = ends - starts
    usual_share = len(ends) / (ends[-1] + 1 - lengths.max())
    is_long = (starts == 0) | (times[np.maximum(ends - 1, 0)] - times[starts] > clock.DAY)
    is_gap = is_long & (lengths * usual_share >= EXPECTED_VALUES)
    within = np.append(np.repeat(is_gap, lengths + 1), np.zeros(len(stated) - ends[-1] - 1, bool))
    rows: Bools = within & ~stated
    return rows


def in_any(gaps: Collection[Bools], rows: int) -> Bools:
    return np.asarray(np.any([np.zeros(rows, bool), *gaps], axis=0))


def described(gaps: Mapping[str, Bools]) -> str:
    """The features that most rows predate, with their counts."""
    counts = sorted(((int(rows.sum()), name) for name, rows in gaps.items()), reverse=True)
    return ", ".join(f"{name} ({count:,})" for count, name in counts[:5]) + ", …" * (len(counts) > 5)
