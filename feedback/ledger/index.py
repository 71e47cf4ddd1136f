"""Finding a few rows of the ledger by an id, while another process writes it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ... import clock
from .segments import Segment, SegmentedTable, despite_merges

Hashes = NDArray[np.uint32]


class IdIndex:
    """An in-memory hash index over one id column of a `SegmentedTable`.

    A segment never changes, so its hashes are computed once and kept: 4 bytes a row. Spaces around an id,
    which an older ledger may hold, do not count.
    """

    def __init__(self, table: SegmentedTable, column: str) -> None:
        self._table, self._column = table, column
        self._hashes: dict[Path, Hashes] = {}

    def prepare(self) -> None:
        """Index new segments ahead of the next search, and forget those that are gone."""
        parts = self._table.parts()
        for path in set(self._hashes) - {part.path for part in parts}:
            del self._hashes[path]
        for part in reversed(parts):
            self._hashes_of(part)

    @despite_merges
    def find(self, ids: list[str], columns: pa.Schema, since: int = 0, until: int = clock.LATEST) -> pa.Table:
        """The rows with these ids, in the ledger's order, from the segments that overlap these times.

        A column is null in rows that were written without it.
        """
        ids = [one.strip() for one in ids]
        tables, wanted = [columns.empty_table()], _hashed(ids)
        for part in self._table.parts(since, until):
            if len(rows := np.flatnonzero(np.isin(self._hashes_of(part), wanted, kind="sort"))):
                tables.append(_read(part, rows, columns))
        table = pa.concat_tables(tables, promote_options="default")
        return table.filter(pc.utf8_trim_whitespace(pc.field(self._column)).isin(pa.array(ids, pa.string())))

    def _hashes_of(self, part: Segment) -> Hashes:
        if (hashes := self._hashes.get(part.path)) is None:
            with pq.ParquetFile(part.path) as file:
                there = self._column in file.schema_arrow.names
                ids = (
                    pc.utf8_trim_whitespace(file.read([self._column])[0]).fill_null("").to_numpy()
                    if there
                    else []
                )
            hashes = self._hashes[part.path] = _hashed(ids)
        return hashes


def _hashed(ids: list[str]) -> Hashes:
    return pd.util.hash_array(np.asarray(ids, object), categorize=False).astype(np.uint32)


def _read(part: Segment, rows: NDArray[np.intp], columns: pa.Schema) -> pa.Table:
    with pq.ParquetFile(part.path) as file:
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        starts, names = np.cumsum([0, *sizes]), [one.name for one in set(file.schema_arrow) & set(columns)]
        groups = starts.searchsorted(rows, "right") - 1
        return pa.concat_tables(
            file.read_row_group(group, names).take(rows[groups == group] - starts[group])
            for group in np.unique(groups)
        )
