"""What every storage has in common: a table's state, its data files, and the reading of their row groups."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_hexdigest

from ....arrays import Ints
from ....infra.kafka.cursor import Position

FORMAT = 3

GROUPS_AT_ONCE = 32

_T = TypeVar("_T")
_R = TypeVar("_R")


class Mark(msgspec.Struct, frozen=True):
    """How far a table has come. Every commit states it."""

    format: int = FORMAT
    entries: int = 0
    """The rows that it has ever taken in. In a derived table, those of its source that it accounts for."""
    labels: int = 0
    """In a derived table, the labels that it accounts for."""
    offsets: dict[int, int] = {}
    topic_id: str = ""
    """Of the topic that the offsets are in. Format 1 has none."""
    now: int = 0
    """The watermark."""
    is_migrating: bool = False
    """Until something is appended that is not from an earlier format."""

    @property
    def position(self) -> Position:
        return Position(self.topic_id, self.offsets)


class Span(NamedTuple):
    """The least and the greatest value of a column."""

    low: int = 0
    high: int = 0

    def meets(self, low: int, high: int) -> bool:
        return self.low <= high and low <= self.high


class Part(NamedTuple):
    """A data file, as the table's log describes it. It never changes."""

    path: str
    day: int | None
    """Its partition, counted from 1970."""
    rows: int
    size: int
    entry: Span
    timestamp: Span
    key: Span

    @property
    def layout(self) -> str:
        """The same for all files with the same columns."""
        return self.path.rpartition("/")[2].partition("-")[0]


SPANNED = "entry", "timestamp", "key"
"""The only columns with statistics, so that no id or other value of a payment is ever in a log."""


class Batch(NamedTuple):
    """The rows of one new file, in the table's order."""

    rows: pa.Table
    day: int | None = None
    key: Span | None = None
    """The range of keys that it stands for."""

    def described(self, path: str, size: int) -> Part:
        entry, timestamp = (_span(self.rows, name) for name in SPANNED[:2])
        return Part(path, self.day, len(self.rows), size, entry, timestamp, self.key or Span())


class State(NamedTuple):
    """One version of a table. Its parts are in the order of their first entries."""

    version: int = -1
    mark: Mark = Mark()
    parts: Sequence[Part] = ()

    def after(self, version: int, mark: Mark, added: Iterable[Part], removed: Iterable[Part]) -> "State":
        gone = {part.path for part in removed}
        parts = [*(part for part in self.parts if part.path not in gone), *added]
        return State(version, mark, sorted(parts, key=lambda part: part.entry))


class Shape(NamedTuple):
    """What a storage has to know of a table."""

    columns: pa.Schema
    """Those that every row has."""
    order: str = "entry"
    """The column by which each file is sorted."""
    by_day: bool = False
    row_group: int = 8192
    """Looking one row up reads this many."""


class File(Protocol):
    """An open data file. `lows` and `highs` bound the sorted column in each row group."""

    schema: pa.Schema
    starts: Ints
    """The first row of each group, and then the number of rows."""
    lows: Ints
    highs: Ints

    def read(self, names: Sequence[str], groups: Sequence[int]) -> pa.Table: ...


class Storage(Protocol):
    """A table's log and data files."""

    shape: Shape

    def state(self) -> State:
        """The latest version, or the one that this thread has pinned."""

    def pinned(self, *, to_write: bool) -> AbstractContextManager[None]:
        """Keep this thread at the present version, and at those that it commits itself."""

    def commit(self, before: State, mark: Mark, added: Iterable[Batch], removed: Sequence[Part]) -> None:
        """All of it or nothing, and only if the table is still as `before`."""

    def open(self, part: Part) -> File: ...

    def each(self, read: Callable[[_T], _R], items: Iterable[_T]) -> Iterator[_R]:
        """As `map`. Where a read has to wait for a server, several run at once."""

    def vacuum(self, *, at_once: bool = False) -> None:
        """Delete the files that are no longer part of the table, once no reader needs them or `at_once`."""


def layout_of(schema: pa.Schema) -> str:
    # Parquet gives a list's items another name than Arrow does.
    columns = [(one.name, str(one.type).replace("<element:", "<item:")) for one in schema]
    return xxh3_64_hexdigest(msgspec.json.encode(columns))


def whole(file: File) -> pa.Table:
    return file.read(file.schema.names, range(len(file.lows)))


def take(file: File, names: Sequence[str], rows: Ints) -> pa.Table:
    """Some rows, which are in ascending order and at least one. Only their groups are read."""
    group_of_row, tables = file.starts.searchsorted(rows, "right") - 1, []
    groups = group_of_row[np.flatnonzero(np.diff(group_of_row, prepend=-1))]
    for first in range(0, len(groups), GROUPS_AT_ONCE):
        some = groups[first : first + GROUPS_AT_ONCE]
        own = slice(*group_of_row.searchsorted([some[0], some[-1] + 1]))
        sizes = np.diff(file.starts)[some]
        skipped = file.starts[some] - (sizes.cumsum() - sizes)
        places = rows[own] - skipped[some.searchsorted(group_of_row[own])]
        table = file.read(names, some.tolist())
        is_run = places[-1] - places[0] + 1 == len(places) and 2 * len(places) > len(table)
        tables.append(table.slice(places[0], len(places)) if is_run else table.take(places))
    return pa.concat_tables(tables)


def search(file: File, order: str, values: Ints) -> Ints:
    """The rows in which the sorted column has one of these values, which are ascending and distinct."""
    groups = np.flatnonzero(values.searchsorted(file.lows) < values.searchsorted(file.highs, "right"))
    found = [np.empty(0, np.int64)]
    for first in range(0, len(groups), GROUPS_AT_ONCE):
        some = groups[first : first + GROUPS_AT_ONCE]
        stored = file.read([order], some.tolist())[0].to_numpy()
        near = values[values.searchsorted(stored[0]) : values.searchsorted(stored[-1], "right")]
        places = runs(stored.searchsorted(near), stored.searchsorted(near, "right"))
        found.append(runs(file.starts[some], file.starts[some + 1])[places])
    return np.concatenate(found)


def runs(starts: Ints, ends: Ints) -> Ints:
    """The numbers from each start up to its end.

    >>> runs(np.array([2, 7, 9]), np.array([4, 7, 10])).tolist()
    [2, 3, 9]
    """
    lengths = ends - starts
    numbers: Ints = np.arange(lengths.sum()) + np.repeat(starts - lengths.cumsum() + lengths, lengths)
    return numbers


def conformed(rows: pa.Table, columns: pa.Schema) -> pa.Table:
    """With just these columns. One that the rows were written without is null."""
    there = set(rows.column_names)
    arrays = [rows[one.name] if one.name in there else pa.nulls(len(rows), one.type) for one in columns]
    return pa.Table.from_arrays(arrays, schema=columns)


def numbers(column: pa.Array | pa.ChunkedArray) -> Ints:
    """Of a column of integers or times that has no nulls."""
    values: Ints = column.cast(pa.int64()).to_numpy()
    return values


def _span(rows: pa.Table, name: str) -> Span:
    if name not in rows.column_names:
        return Span()
    found = pc.min_max(rows[name].cast(pa.int64())).as_py()
    return Span(found["min"], found["max"])
