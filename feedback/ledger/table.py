"""A table of the ledger: appending to it, reading it by time or by entry, compaction and retention."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import methodcaller
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ... import clock
from ...arrays import Ints
from ...clock import DAY, LATEST
from ...infra.kafka.topic_watch import is_other_topic
from .storage.parts import Batch, File, Mark, Part, Storage, conformed, numbers, runs, search, take, whole

ENTRY = pa.field("entry", pa.int64())
ALL = range(2**62)

MOST_ROWS, MOST_BYTES = 2**19, 2**26
"""Of a file."""
MERGED_AT_ONCE = 8

_log = logging.getLogger(__name__)


class Found(NamedTuple):
    """Some rows of one file, in ascending order."""

    part: Part
    file: File
    rows: Ints

    def read(self, columns: pa.Schema) -> pa.Table:
        names = [name for name in columns.names if self.file.schema.get_field_index(name) >= 0]
        return conformed(take(self.file, names or self.file.schema.names[:1], self.rows), columns)

    def numbers(self, name: str) -> Ints:
        if name == ENTRY.name and _is_unbroken(self.part):
            return self.part.entry.low + self.rows
        return numbers(take(self.file, [name], self.rows)[0])


def numbered(rows: pa.Table, first: int) -> pa.Table:
    return rows.append_column(ENTRY, pa.array(first + np.arange(len(rows))))


class Table:
    """Rows with a `timestamp`, numbered in their order of arrival as `entry`. One process may write.

    A row lies in the partition of its date, or `by_arrival` in that of the watermark, if this is later.
    """

    def __init__(self, storage: Storage, *, by_arrival: bool = False) -> None:
        self.storage, self._by_arrival = storage, by_arrival

    @property
    def mark(self) -> Mark:
        return self.storage.state().mark

    def parts(self, since: int = 0, until: int = LATEST, entries: range = ALL) -> list[Part]:
        """The files that may have rows of these times and entries. `by_arrival`, also those written since."""
        return [
            part
            for part in self.storage.state().parts
            if part.entry.meets(entries.start, entries.stop - 1)
            and part.timestamp.low <= until
            and max(part.timestamp.high, _end_of_day(part) if self._by_arrival else 0) >= since
        ]

    @property
    def oldest(self) -> int:
        return min((part.timestamp.low for part in self.parts()), default=LATEST)

    def within(self, part: Part, entries: range) -> Found:
        file = self.storage.open(part)
        if _is_unbroken(part) or (entries.start <= part.entry.low and part.entry.high < entries.stop):
            start, stop = (
                max(entries.start - part.entry.low, 0),
                min(entries.stop - part.entry.low, part.rows),
            )
            return Found(part, file, np.arange(start, stop))
        groups = np.flatnonzero((file.highs >= entries.start) & (file.lows < entries.stop))
        found = Found(part, file, runs(file.starts[groups], file.starts[groups + 1]))
        if not len(groups):
            return found
        start, stop = found.numbers(ENTRY.name).searchsorted([entries.start, entries.stop])
        return found._replace(rows=found.rows[start:stop])

    def locate(self, entries: Ints) -> Iterator[Found]:
        """Where these entries lie, which are ascending and distinct."""

        def locate(part: Part, own: Ints) -> Found:
            file = self.storage.open(part)
            rows = own - part.entry.low if _is_unbroken(part) else search(file, ENTRY.name, own)
            return Found(part, file, rows)

        parts = self.parts(entries=range(entries[0], entries[-1] + 1)) if len(entries) else []
        starts = entries.searchsorted([part.entry.low for part in parts])
        ends = entries.searchsorted([part.entry.high for part in parts], "right")
        touched = np.flatnonzero(starts < ends).tolist()
        found = self.storage.each(lambda at: locate(parts[at], entries[starts[at] : ends[at]]), touched)
        return (one for one in found if len(one.rows))

    def pieces(
        self, columns: pa.Schema, since: int = 0, until: int = LATEST, entries: range = ALL
    ) -> Iterator[pa.Table]:
        """The rows of these times and entries, a file at a time. `by_arrival`, some others too."""
        for part in self.parts(since, until, entries):
            if len((found := self._dated(part, since, until, entries)).rows):
                yield found.read(columns)

    def read(self, columns: pa.Schema, since: int = 0, until: int = LATEST, entries: range = ALL) -> pa.Table:
        return pa.concat_tables([columns.empty_table(), *self.pieces(columns, since, until, entries)])

    def count(self, since: int, until: int, entries: range = ALL) -> int:
        """Only the files at the edges are read."""
        return sum(
            part.rows
            if _is_inside(part, since, until) and part.entry.low in entries and part.entry.high in entries
            else len(self._dated(part, since, until, entries).rows)
            for part in self.parts(since, until, entries)
        )

    def append(self, rows: pa.Table, offsets: Mapping[int, int], now: int, topic_id: str = "") -> None:
        """`offsets` are added to the earlier ones, unless those were in another topic."""
        before = self.storage.state()
        earlier = before.mark
        mark = Mark(
            entries=earlier.entries + len(rows),
            offsets=({} if is_other_topic(earlier.topic_id, topic_id) else earlier.offsets) | dict(offsets),
            topic_id=topic_id or earlier.topic_id,
            now=now,
        )
        self.storage.commit(before, mark, self.batches(numbered(rows, earlier.entries), now), ())

    def batches(self, rows: pa.Table, now: int) -> Iterator[Batch]:
        """Rows that are in the order of their entries, as the files to write."""
        if not len(rows):
            return
        # One row from the far future must not be kept for ever, nor have a partition of its own.
        times = numbers(rows["timestamp"]).clip(now * self._by_arrival, max(now, clock.now()) + DAY)
        order = (days := times // DAY).argsort(kind="stable")
        rows = rows.take(order) if (np.diff(days) < 0).any() else rows
        for day, start, count in zip(
            *np.unique(days[order], return_index=True, return_counts=True), strict=True
        ):
            for first in range(start, start + count, MOST_ROWS):
                yield Batch(rows.slice(first, min(MOST_ROWS, start + count - first)), int(day))

    def put(self, tables: Iterable[pa.Table], mark: Mark, *, instead: bool = False) -> None:
        """Add rows to a derived table, or put them there `instead` of all that it has."""
        before = self.storage.state()
        added = (Batch(self._in_order(rows)) for rows in tables if len(rows))
        self.storage.commit(before, mark, added, before.parts if instead else ())

    def compact(self, now: int = 0) -> None:
        """Merge small files. Those of a day that is over are merged more eagerly, for few more will come."""
        before, alike = self.storage.state(), defaultdict[tuple[int | None, str], list[Part]](list)
        for part in before.parts:
            if 2 * part.rows < MOST_ROWS and 2 * part.size < MOST_BYTES:
                alike[part.day, part.layout].append(part)
        due = (
            _worth_merging(parts, is_closed=day is not None and day < now // DAY - 1)
            for (day, _), parts in alike.items()
            if len(parts) > 1
        )
        if merges := list(filter(None, due)):
            added = (Batch(self.merged(parts), parts[0].day) for parts in merges)
            self.storage.commit(before, before.mark, added, [part for parts in merges for part in parts])

    def merged(self, parts: Sequence[Part]) -> pa.Table:
        tables = self.storage.each(lambda part: whole(self.storage.open(part)), parts)
        return self._in_order(pa.concat_tables(tables))

    def expire(self, keep_from: int) -> None:
        """Remove the files that have nothing from then on, and `by_arrival` were written before it."""
        ends = (
            (p, _end_of_day(p) if self._by_arrival else min(p.timestamp.high, _end_of_day(p)))
            for p in self.parts()
        )
        self.remove(old := [part for part, end in ends if end < keep_from])
        for part in old:
            dated = clock.span(np.array(part.timestamp))
            _log.info("Retention deletes %s/%s: %d rows dated %s.", self.storage, part.path, part.rows, dated)

    def remove(self, parts: Sequence[Part]) -> None:
        if parts:
            before = self.storage.state()
            self.storage.commit(before, before.mark, (), parts)

    def rewrite(self, part: Part, change: Callable[[pa.Table], pa.Table]) -> bool:
        """Replace a file, unless `change` returns the very rows that it is given."""
        before, rows = self.storage.state(), whole(self.storage.open(part))
        if (changed := change(rows)) is not rows:
            added = [Batch(changed, part.day, part.key)] if len(changed) else []
            self.storage.commit(before, before.mark, added, [part])
        return changed is not rows

    def delete(self, entries: Ints, parts: Iterable[Part]) -> None:
        """Rewrite those of the files that have one of these entries."""
        for part in parts:
            if not ((part.entry.low <= entries) & (entries <= part.entry.high)).any():
                continue
            kept = ~np.isin(
                Found(part, self.storage.open(part), np.arange(part.rows)).numbers(ENTRY.name), entries
            )
            if not kept.all():
                self.rewrite(part, methodcaller("filter", kept))

    def _dated(self, part: Part, since: int, until: int, entries: range) -> Found:
        found = self.within(part, entries)
        if self._by_arrival or _is_inside(part, since, until) or not len(found.rows):
            return found
        times = found.numbers("timestamp")
        return found._replace(rows=found.rows[(since <= times) & (times <= until)])

    def _in_order(self, rows: pa.Table) -> pa.Table:
        values = numbers(rows[self.storage.shape.order])
        return rows.take(values.argsort(kind="stable")) if (values[1:] < values[:-1]).any() else rows


def _worth_merging(parts: list[Part], *, is_closed: bool) -> list[Part]:
    """Without files that are larger than the rest together, so that a row is rewritten only a few times."""
    ratio, fewest = (MERGED_AT_ONCE, 2) if is_closed else (1, MERGED_AT_ONCE)
    by_size = sorted(parts, key=lambda part: part.rows)
    rows, sizes = (np.cumsum([getattr(part, name) for part in by_size]) for name in ("rows", "size"))
    fitting = int(((rows <= MOST_ROWS) & (sizes <= MOST_BYTES)).sum())
    count = next((n for n in range(fitting, 1, -1) if by_size[n - 1].rows <= ratio * rows[n - 2]), 0)
    is_due = count >= fewest or (count == fitting < len(parts))
    return sorted(by_size[:count], key=lambda part: part.entry) if is_due else []


def _end_of_day(part: Part) -> int:
    return LATEST if part.day is None else (part.day + 1) * DAY - 1


def _is_inside(part: Part, since: int, until: int) -> bool:
    return since <= part.timestamp.low and part.timestamp.high <= until


def _is_unbroken(part: Part) -> bool:
    """Whether its rows are consecutive entries. The copies in a derived table have no day, and never are."""
    return part.day is not None and part.entry.high - part.entry.low + 1 == part.rows
