"""Reading a table of the ledger from end to end, a few columns and a bounded number of rows at a time.

It needs no lock. An open file stays readable when compaction removes it, and if one has gone before it is
opened, the scan goes on from the same entry in the file that replaces it.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...arrays import Ints
from .segments import ENTRY, SegmentedTable

MOST_ROWS, MOST_BYTES, MOST_FILES = 2**18, 2**25, 64
"""Of a chunk."""


class _Piece(NamedTuple):
    """Some row groups of one file. The first holds `skipped` rows before the entries that are meant."""

    file: pq.ParquetFile
    groups: list[int]
    skipped: int
    entries: range
    share: float
    """Of a full chunk."""

    def read(self, name: str) -> list[pa.Array]:
        (column,) = self.file.read_row_groups(self.groups, [name], use_threads=False).select([name]).columns
        return list(column.slice(self.skipped, len(self.entries)).chunks)


class Chunk:
    """Rows that have the same columns, in their order of arrival. A column is read when first asked for."""

    def __init__(self, schema: pa.Schema, pieces: list[_Piece]) -> None:
        self.schema, self._pieces = schema, pieces
        self.entries: Ints = np.concatenate([np.arange(p.entries.start, p.entries.stop) for p in pieces])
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
            self._columns[name] = pa.concat_arrays([a for piece in self._pieces for a in piece.read(name)])
        return self._columns[name]

    @cached_property
    def times(self) -> Ints:
        times: Ints = self["timestamp"].cast(pa.int64()).to_numpy()
        return times

    def take(self, rows: Ints, columns: pa.Schema) -> pa.Table:
        if not len(rows):
            return columns.empty_table()
        return pa.table([self[one.name].take(rows).cast(one.type) for one in columns], schema=columns)


def scan(table: SegmentedTable, entries: int, since: int, until: int) -> Iterator[Chunk]:
    """Of the table's first `entries` rows, all that are of these times, and some others."""
    schema, pieces = pa.schema({}), list[_Piece]()
    for own, piece in _pieces(table, entries, since, until):
        if pieces and (own != schema or sum(one.share for one in pieces) + piece.share > 1):
            yield Chunk(schema, pieces)
            pieces = []
        schema, pieces = own, [*pieces, piece]
    if pieces:
        yield Chunk(schema, pieces)


def _pieces(table: SegmentedTable, end: int, since: int, until: int) -> Iterator[tuple[pa.Schema, _Piece]]:
    reached, parts = 0, table.parts(since, until)[::-1]
    while parts and reached < end:
        if (part := parts.pop()).mark.entries <= reached or part.mark.days == {}:
            continue
        try:
            file = pq.ParquetFile(part.path)
        except FileNotFoundError:
            parts = table.parts(since, until)[::-1]
            continue
        schema = file.schema_arrow
        groups = [file.metadata.row_group(group) for group in range(file.num_row_groups)]
        starts = np.cumsum(
            [part.mark.entries - file.metadata.num_rows, *(g.num_rows for g in groups)]
        ).tolist()
        shares = [max(g.num_rows / MOST_ROWS, g.total_byte_size / MOST_BYTES, 1 / MOST_FILES) for g in groups]
        at_once = max(int(1 / max(shares, default=1)), 1)
        for first in range(0, len(groups), at_once):
            after = min(first + at_once, len(groups))
            if entries := range(max(starts[first], reached), min(starts[after], end)):
                skipped, share = entries.start - starts[first], sum(shares[first:after])
                yield schema, _Piece(file, list(range(first, after)), skipped, entries, share)
        reached = part.mark.entries
