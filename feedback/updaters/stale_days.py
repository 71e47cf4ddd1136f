"""Which days of the outcome tables have to be counted again, by what has come to the ledger.

The store holds how far its days account for the ledger. So a start counts only what it has missed, and a
store that returns with old data is brought up from where that data ends.
"""

from collections.abc import Iterable, Mapping

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from ...clock import DAY, LATEST
from ...stream.batches import TIME
from ..ledger.derived.index import trimmed
from ..ledger.ledger import Ledger, Snapshot
from ..ledger.storage.parts import numbers
from ..ledger.table import ALL

PROGRESS = "days.counted"
"""The store's table for it."""

ALLOWANCE, ALLOWANCE_PER_ROW = 25_000, 4
"""Payments that a round may count again, and more for each row that it brought. What is not used is saved."""
ROWS_AT_ONCE = 500_000
"""Of several days. A larger day is counted alone."""
MOST_LOOKED_UP = 10_000

_DATED = pa.schema({"transaction_id": pa.string(), "timestamp": TIME})


class Progress(msgspec.Struct, frozen=True):
    """The ledger's rows and labels that the days reflect, but for the `stale` ones, which wait their turn."""

    rows: int
    labels: int
    closing: int
    """The next day to close."""
    stale: tuple[int, ...]
    basis: str = ""

    def encoded(self, basis: object) -> bytes:
        return msgspec.json.encode(msgspec.structs.replace(self, basis=_digest(basis)))


class StaleDays:
    """A day is counted before it closes, so that a scorer finds it ready, and again as it closes.

    Any other change to it is counted as the allowance permits: at once, unless days are large. A replay
    starts with the outcomes of its earlier history, and asks just as each day closes. So it counts each once.
    """

    def __init__(self, ledger: Ledger, delay: int, span: int, *, is_replay: bool = False) -> None:
        self._ledger, self._delay, self._span = ledger, delay, span
        self._is_replay, self._ahead, self._allowance = is_replay, 0 if is_replay else 2, 0

    def due(
        self, stored: bytes, basis: object, snapshot: Snapshot, cleared: pd.DataFrame
    ) -> tuple[list[range], Progress]:
        """The runs of days to count now, and the progress once that is done."""
        closing = (snapshot.at - self._delay) // DAY
        sizes = self._ledger.rows_by_day((closing - self._span) * DAY, (closing + self._ahead) * DAY - 1)
        before = msgspec.json.decode(stored, type=Progress) if stored else None
        if not before or before.basis != _digest(basis) or _is_ahead(before, snapshot, closing):
            return _runs(() if self._is_replay and not before else sizes, sizes), Progress(
                snapshot.rows, snapshot.labels, closing, ()
            )

        due = {day for day in sizes if day >= before.closing + self._ahead}
        stale = [
            day for day in dict.fromkeys([*before.stale, *self._changed(before, cleared)]) if day in sizes
        ]
        due |= {day for day in stale if before.closing <= day < closing}
        stale = [day for day in stale if day not in due]
        news = snapshot.rows - before.rows + snapshot.labels - before.labels
        self._allowance = self._allowance + ALLOWANCE + ALLOWANCE_PER_ROW * news if stale else 0
        while stale and sizes[stale[0]] <= self._allowance:
            self._allowance -= sizes[stale[0]]
            due.add(stale.pop(0))
        return _runs(due, sizes), Progress(snapshot.rows, snapshot.labels, closing, tuple(stale))

    def _changed(self, before: Progress, cleared: pd.DataFrame) -> list[int]:
        """The days that have new payments, or new labels that came in time or take a fraud back."""
        ledger, new_labels = self._ledger, ALL[before.labels :]
        days = {part.day or 0 for part in ledger.scored.parts(entries=ALL[before.rows :])}
        if ledger.labels.mark.entries - before.labels > MOST_LOOKED_UP:
            earliest = min(
                (part.timestamp.low for part in ledger.labels.parts(entries=new_labels)), default=LATEST
            )
            days |= ledger.rows_by_day(earliest - self._delay - DAY, LATEST).keys()
            return sorted(days | set(cleared.time // DAY), reverse=True)
        if len(labels := ledger.labels.read(_DATED, entries=new_labels)):
            heard = pd.Series(numbers(labels[1]), trimmed(labels[0]).to_pylist()).groupby(level=0).min()
            payments = ledger.find(labels[0], _DATED)
            paid_on = numbers(payments[1]) // DAY
            is_in_time = (
                heard[trimmed(payments[0]).to_pylist()].to_numpy() <= (paid_on + 1) * DAY + self._delay
            )
            days.update(np.unique(paid_on[is_in_time]).tolist())
            days.update(cleared.time[cleared.transaction_id.isin(heard.index)] // DAY)
        return sorted(days, reverse=True)


def _is_ahead(progress: Progress, snapshot: Snapshot, closing: int) -> bool:
    return progress.rows > snapshot.rows or progress.labels > snapshot.labels or progress.closing > closing


def _runs(days: Iterable[int], sizes: Mapping[int, int]) -> list[range]:
    """
    >>> _runs([5, 1, 2, 3], {1: 10, 2: 10, 3: 10**6, 5: 10})
    [range(1, 3), range(3, 4), range(5, 6)]
    """
    runs, rows = list[range](), 0
    for day in sorted(days):
        if runs and runs[-1].stop == day and (rows := rows + sizes[day]) <= ROWS_AT_ONCE:
            runs[-1] = range(runs[-1].start, day + 1)
        else:
            runs.append(range(day, day + 1))
            rows = sizes[day]
    return runs


def _digest(basis: object) -> str:
    return xxh3_64_hexdigest(msgspec.json.encode(basis))
