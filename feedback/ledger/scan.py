"""Reading a table in its order of arrival, a few columns and a bounded number of rows at a time.

Each chunk is read from the files that the table has by then, so a scan may take as long as it needs.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from ...arrays import Ints
from .storage.parts import take
from .table import ENTRY, Found, Table

MOST_ROWS, MOST_BYTES = 2**18, 2**24
"""Of a chunk, as it is stored."""


class Chunk:
    """Rows that have the same columns, in their order of arrival. A column is read when first asked for."""

    def __init__(self, pieces: list[Found], entries: Ints) -> None:
        self.schema, self._pieces = pieces[0].file.schema, pieces
        # A payment that came late lies in the file of an earlier day.
        self._order = entries.argsort(kind="stable") if (np.diff(entries) < 0).any() else None
        self.entries: Ints = entries if self._order is None else entries[self._order]
        self._columns = {ENTRY.name: pa.array(self.entries)}
        self.cache: dict[object, Any] = {}
        """For what readers work out from the columns."""

    def __len__(self) -> int:
        return len(self.entries)

    def __contains__(self, name: str) -> bool:
        return bool(self.schema.get_field_index(name) >= 0)

    def __getitem__(self, name: str) -> pa.Array:
        """Nulls if these rows were written without the column."""
        if name not in self:
            return pa.nulls(len(self))
        if name not in self._columns:
            columns = (take(piece.file, [name], piece.rows)[0] for piece in self._pieces)
            values = pa.concat_arrays([array for column in columns for array in column.chunks])
            self._columns[name] = values if self._order is None else values.take(self._order)
        return self._columns[name]

    @cached_property
    def times(self) -> Ints:
        times: Ints = self["timestamp"].cast(pa.int64()).to_numpy()
        return times

    def take(self, rows: Ints, columns: pa.Schema) -> pa.Table:
        if not len(rows):
            return columns.empty_table()
        return pa.table([self[one.name].take(rows).cast(one.type) for one in columns], schema=columns)


def scan(table: Table, entries: int, since: int, until: int) -> Iterator[Chunk]:
    """Of the table's first `entries` rows, all that are of these times, and some others."""
    reached = 0
    while reached < entries and (parts := table.parts(since, until, range(reached, entries))):
        start = max(reached, parts[0].entry.low)
        near = [part for part in parts if part.entry.low < start + MOST_ROWS]
        fitting = MOST_BYTES * sum(part.rows for part in near) // sum(part.size for part in near)
        window = range(start, reached := min(start + min(max(fitting, 1), MOST_ROWS), entries))
        found = (table.within(part, window) for part in near if part.entry.low < reached)
        yield from _chunks([one for one in found if len(one.rows)])


def _chunks(pieces: list[Found]) -> Iterator[Chunk]:
    """One for each run of entries with the same columns."""
    if not pieces:
        return
    entries = [piece.numbers(ENTRY.name) for piece in pieces]
    names, layouts = np.unique([piece.part.layout for piece in pieces], return_inverse=True)
    joined = np.concatenate(entries)
    if len(names) == 1:
        yield Chunk(pieces, joined)
        return
    order = joined.argsort()
    changes = np.flatnonzero(np.diff(np.repeat(layouts, list(map(len, entries)))[order], prepend=-1))
    for bounds in pairwise([*joined[order[changes]], joined.max() + 1]):
        slices = [slice(*own.searchsorted(bounds)) for own in entries]
        own = [one._replace(rows=one.rows[some]) for one, some in zip(pieces, slices, strict=True)]
        run = np.concatenate([one[some] for one, some in zip(entries, slices, strict=True)])
        yield Chunk([one for one in own if len(one.rows)], run)
