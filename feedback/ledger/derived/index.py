"""An index from ids to entries: a log-structured merge tree of their hashes.

Each file is sorted, and stands for a range of keys. When a range has eight files, they are merged, and a
large result is split into eight narrower ranges. So a look-up reads one row group in a few files of each
level, and there is one more level for eight times the rows.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress, pairwise, repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from ....arrays import Ints
from ..storage.parts import Batch, Mark, Part, Shape, Span, numbers, search
from ..table import ALL, ENTRY, Found, Table
from .trailing import next_step

SHAPE = Shape(pa.schema([("key", pa.int64()), ENTRY]), order="key", row_group=4096)
KEYS = Span(0, 2**63 - 1)

FAN_OUT = 8
LARGEST = 3_500_000
"""Keys in a file, unless they are all the same."""

_SEEDS = {"transaction_id": 0, "card_id": 1}


def trimmed(ids: pa.Array | pa.ChunkedArray | Sequence[str]) -> pa.Array:
    """An earlier release kept the spaces around an id."""
    column = ids if isinstance(ids, pa.Array | pa.ChunkedArray) else pa.array(ids, pa.string())
    column = pc.utf8_trim_whitespace(column.cast(pa.string()))
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def keys_of(ids: pa.Array | pa.ChunkedArray, column: str = "transaction_id") -> Ints:
    """They are spread evenly over `KEYS`. Stored tables depend on them, so they must never change."""
    encoded = trimmed(ids).fill_null("").cast(pa.binary()).to_numpy(zero_copy_only=False)
    hashes = np.fromiter(map(xxh3_64_intdigest, encoded, repeat(_SEEDS[column])), np.uint64, len(ids))
    return (hashes >> np.uint64(1)).view(np.int64)


class Index:
    """Over some id columns of one table. It catches up when it is `behind` by so many rows."""

    def __init__(self, table: Table, source: Table, columns: Sequence[str], behind: int) -> None:
        self.table, self._source, self._columns, self._behind = table, source, columns, behind

    def find(self, column: str, ids: pa.Array) -> Ints:
        """The entries that have one of these ids, in ascending order. Rarely, one has another or is gone."""
        if not len(ids):
            return np.empty(0, np.int64)
        state = self.table.storage.state()
        keys = np.unique(keys_of(ids, column)) if state.parts else np.empty(0, np.int64)
        found = [np.empty(0, np.int64), *(one.numbers(ENTRY.name) for one in self._having(state.parts, keys))]
        columns, wanted = pa.schema([(column, pa.string()), ENTRY]), trimmed(ids)
        for rows in self._source.pieces(columns, entries=ALL[state.mark.entries :]):
            found.append(numbers(rows[ENTRY.name].filter(pc.is_in(trimmed(rows[column]), wanted))))
        return np.unique(np.concatenate(found))

    def catch_up(self) -> bool:
        """Take one step, if one is due."""
        before, end = self.table.storage.state(), self._source.mark.entries
        if end - before.mark.entries < self._behind:
            return False
        step = next_step(before.mark.entries, end)
        keys, entries = zip((np.empty(0, np.int64),) * 2, *self._keys_in(step), strict=True)
        order = (joined := np.concatenate(keys)).argsort()
        added = pa.table([joined[order], np.concatenate(entries)[order]], schema=SHAPE.columns)
        self.table.storage.commit(
            before, Mark(entries=step.stop), [Batch(added, key=KEYS)] * bool(len(added)), ()
        )
        self.compact()
        return True

    def compact(self) -> None:
        """One merge at most, and so a bounded wait, though all of a level's ranges fall due together."""
        before, by_range = self.table.storage.state(), defaultdict[Span, list[Part]](list)
        for part in before.parts:
            if part.rows <= LARGEST:
                by_range[part.key].append(part)
        fullest: list[Part] = max(by_range.values(), key=len, default=[])
        parts = sorted(fullest, key=lambda part: part.rows)
        if len(parts) >= FAN_OUT:
            parts = parts[: np.cumsum([part.rows for part in parts]).searchsorted(2 * LARGEST, "right")]
            rows = self.table.merged(parts)
            rows = rows.filter(pc.field(ENTRY.name) >= self._first_kept())
            self.table.storage.commit(before, before.mark, _split(rows, parts[0].key), parts)

    def expire(self) -> None:
        first = self._first_kept()
        self.table.remove([part for part in self.table.parts() if part.entry.high < first])

    def forget(self, rows: pa.Table) -> None:
        """Remove the keys of these rows of the source."""
        keys = np.unique(np.concatenate([keys_of(rows[column], column) for column in self._columns]))
        self.table.delete(numbers(rows[ENTRY.name]), _covering(self.table.parts(), keys))

    def _keys_in(self, entries: range) -> Iterator[tuple[Ints, Ints]]:
        """Of these rows of the source, each key with its entry."""
        columns = pa.schema([*((name, pa.string()) for name in self._columns), ENTRY])
        rows = self._source.read(columns, entries=entries)
        for column in self._columns:
            stated = rows.filter(rows[column].is_valid())
            yield keys_of(stated[column], column), numbers(stated[ENTRY.name])

    def _having(self, parts: Sequence[Part], keys: Ints) -> list[Found]:
        def rows_in(part: Part) -> Found:
            file = self.table.storage.open(part)
            return Found(part, file, search(file, "key", keys))

        return [one for one in self.table.storage.each(rows_in, _covering(parts, keys)) if len(one.rows)]

    def _first_kept(self) -> int:
        return parts[0].entry.low if (parts := self._source.parts()) else self._source.mark.entries


def _covering(parts: Sequence[Part], keys: Ints) -> list[Part]:
    lows, highs = np.array([part.key for part in parts], np.int64).reshape(-1, 2).T
    return list(compress(parts, keys.searchsorted(lows) < keys.searchsorted(highs, "right")))


def _split(rows: pa.Table, keys: Span) -> Iterator[Batch]:
    width = keys.high - keys.low + 1
    width //= FAN_OUT if len(rows) > LARGEST and width >= FAN_OUT else 1
    lows = range(keys.low, keys.high + 1, width)
    places = pairwise([*numbers(rows["key"]).searchsorted(list(lows)), len(rows)])
    for low, (start, end) in zip(lows, places, strict=True):
        if start < end:
            yield Batch(rows[start:end], key=Span(low, low + width - 1))
