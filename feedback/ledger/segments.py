"""An append-only table as a folder of Parquet files, each of which records how far Kafka had been read.

A file appears by one rename, with its rows and its offsets together. So a restart takes up the topic
exactly where the last file ends, and no crash loses a row or doubles one.
"""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ... import clock
from ...errors import InputError
from ...files import replacing, require_format
from ...infra.kafka.cursor import Position
from ...infra.kafka.topic_watch import is_other_topic

FORMAT = 2

MERGED_AT_ONCE = 16
LARGEST_MERGE = 64 * 2**20
LONGEST_MERGE = clock.DAY
"""Of event time. A file is deleted whole, so this is how long its rows may outlive their retention."""
ROW_GROUP = 8192
"""Looking one payment up reads this many."""

ENTRY = pa.field("entry", pa.int64())

_MARK = b"dubio.ledger"
_P = ParamSpec("_P")
_T = TypeVar("_T")

_log = logging.getLogger(__name__)


class Mark(msgspec.Struct, frozen=True):
    """A segment's metadata: its time span, and the table's row count, offsets and watermark at its end."""

    format: int = FORMAT
    entries: int = 0
    offsets: dict[int, int] = {}
    topic_id: str = ""
    """Of the topic that the offsets are in. Format 1 has none."""
    now: int = 0
    """The watermark."""
    oldest: int = 0
    newest: int = 0
    days: dict[int, int] | None = None
    """The number of this file's rows on each day, counted from 1970. Format 1 does not say."""

    @property
    def position(self) -> Position:
        return Position(self.topic_id, self.offsets)


@dataclass(frozen=True)
class Segment:
    """One Parquet file of a `SegmentedTable`, which holds the appends from number `first` to `last`."""

    path: Path
    first: int
    last: int
    mark: Mark

    @cached_property
    def days(self) -> dict[int, int]:
        stated = self.mark.days
        return _days_of(pq.read_table(self.path, columns=["timestamp"])) if stated is None else stated


def numbered(rows: pa.Table, first: int) -> pa.Table:
    return rows.append_column(ENTRY, pa.array(first + np.arange(len(rows))))


def despite_merges(read: Callable[_P, _T]) -> Callable[_P, _T]:
    """Decorate a lock-free reader, so that it starts again if compaction removes one of its files."""

    @wraps(read)
    def reading(*arguments: _P.args, **options: _P.kwargs) -> _T:
        for _ in range(3):
            with suppress(FileNotFoundError):
                return read(*arguments, **options)
        return read(*arguments, **options)

    return reading


class SegmentedTable:
    """An append-only table of Parquet segments, with compaction and retention. One process may write.

    Its rows have a `timestamp`, and are numbered in their order of arrival as `entry`.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._parts: dict[Path, Segment] = {}

    @despite_merges
    def parts(self, since: int = 0, until: int = clock.LATEST) -> list[Segment]:
        """The segments, in order, that may have rows of these times."""
        found = self._folder.glob("*-*.parquet")
        self._parts = {path: self._parts.get(path) or _open(path) for path in found}
        parts: list[Segment] = []
        for part in sorted(self._parts.values(), key=lambda part: (part.first, -part.last)):
            # A crash in mid-merge leaves the small files beside the one that replaces them.
            if not parts or part.first > parts[-1].last:
                parts.append(part)
        return [part for part in parts if part.mark.newest >= since and part.mark.oldest <= until]

    @property
    def mark(self) -> Mark:
        return parts[-1].mark if (parts := self.parts()) else Mark()

    def oldest_after(self, entries: int) -> int:
        """No row that came after the first `entries` is older than this."""
        return min((p.mark.oldest for p in self.parts() if p.mark.entries > entries), default=clock.LATEST)

    def append(self, rows: pa.Table, offsets: Mapping[int, int], now: int, topic_id: str = "") -> None:
        """Write a segment. `offsets` are added to the earlier ones, unless those were in another topic."""
        parts = self.parts()
        number, before = (parts[-1].last + 1, parts[-1].mark) if parts else (0, Mark())
        rows = numbered(rows, before.entries)
        span = (
            pc.min_max(rows["timestamp"].cast(pa.int64())).as_py() if len(rows) else {"min": now, "max": now}
        )
        # One row from the far future must not keep its file for ever.
        oldest, newest = (min(span[end], max(now, clock.now()) + clock.DAY) for end in ("min", "max"))
        mark = Mark(
            entries=before.entries + len(rows),
            offsets=({} if is_other_topic(before.topic_id, topic_id) else before.offsets) | dict(offsets),
            topic_id=topic_id or before.topic_id,
            now=now,
            oldest=oldest,
            newest=newest,
            days=_days_of(rows),
        )
        self._write(rows, number, number, mark)

    def tidy(self, keep_from: int, *, by_arrival: bool = False) -> None:
        """Merge small files and delete those before `keep_from`. The last one stays, for its offsets.

        `by_arrival` also keeps those that were written since then, whatever their rows' dates.
        """
        # First, for small files would come back to life if the one that replaces them went before them.
        self._merge()
        for part in self.parts()[:-1]:
            if max(part.mark.newest, part.mark.now if by_arrival else 0) < keep_from:
                if rows := pq.read_metadata(part.path).num_rows:
                    dated = clock.span(np.array([part.mark.oldest, part.mark.newest]))
                    _log.info("Retention deletes %s: %d rows dated %s.", part.path, rows, dated)
                part.path.unlink()

    def _merge(self) -> None:
        while _belong_together(latest := self.parts()[-MERGED_AT_ONCE:]):
            marks = [part.mark for part in latest]
            oldest, newest = min(mark.oldest for mark in marks), max(mark.newest for mark in marks)
            rows = pa.concat_tables(pq.read_table(part.path) for part in _filled(latest))
            mark = msgspec.structs.replace(
                marks[-1], format=FORMAT, oldest=oldest, newest=newest, days=_days_of(rows)
            )
            self._write(rows, latest[0].first, latest[-1].last, mark)
        current = {part.path for part in self.parts()}
        for path in self._parts.keys() - current:
            path.unlink()

    def _write(self, rows: pa.Table, first: int, last: int, mark: Mark) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with replacing(self._folder / f"{first:012}-{last:012}.parquet") as file:
            pq.write_table(rows.replace_schema_metadata({_MARK: msgspec.json.encode(mark)}), file, ROW_GROUP)


def _days_of(rows: pa.Table) -> dict[int, int]:
    days, counts = np.unique(rows["timestamp"].cast(pa.int64()).to_numpy() // clock.DAY, return_counts=True)
    return dict(zip(days.tolist(), counts.tolist(), strict=True))


def _belong_together(parts: list[Segment]) -> bool:
    """Files of one size class, so that a row is rewritten only a few times in its life."""
    return (
        len(parts) == MERGED_AT_ONCE
        and len({part.last - part.first for part in parts}) == 1
        and parts[-1].mark.now - parts[0].mark.now <= LONGEST_MERGE
        and sum(part.path.stat().st_size for part in parts) <= LARGEST_MERGE
        and len({pq.read_schema(part.path).remove_metadata() for part in _filled(parts)}) == 1
    )


def _filled(parts: list[Segment]) -> list[Segment]:
    """Without the files that only move the offsets on, unless all do."""
    return [part for part in parts if pq.read_metadata(part.path).num_rows] or parts[:1]


def _open(path: Path) -> Segment:
    try:
        first, last = map(int, path.stem.split("-"))
        mark = msgspec.json.decode((pq.read_schema(path).metadata or {})[_MARK], type=Mark)
    except (ValueError, KeyError, msgspec.DecodeError) as error:
        raise InputError(
            f"{path} is damaged, or is no file of the ledger. Restore it, or move it away."
        ) from error
    require_format(path, mark.format, FORMAT)
    return Segment(path, first, last, mark)
