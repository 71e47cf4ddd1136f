"""A sample of the ledger's payments, copied whole and stored so that any share of it can be read alone.

Learning reads every notable payment, which is one that was reviewed or that a label has called fraud, and a
share of the others, drawn by the hashes of their ids. In the ledger these lie scattered over all row groups.
Here each file starts with the notable ones, and goes on in the order of the draw.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .... import clock
from ....arrays import Bools, Ints
from ....stream.batches import TIME
from ..storage.parts import Mark, Part, Shape, conformed, numbers, take
from ..table import ENTRY, Found, Table
from .index import KEYS, Index, keys_of, trimmed
from .trailing import LABELS_BEHIND, ROWS_BEHIND, next_step

DRAW = pa.field("draw", pa.int64())
SHAPE = Shape(pa.schema([ENTRY, ("timestamp", TIME), DRAW]), order=DRAW.name)
NOTABLE = -1
"""As a `draw`."""

KEPT_SHARE = 1 / 8
"""For a larger one, the ledger itself is read."""
FEWEST_ROWS = 1_000_000
"""A smaller ledger is read whole, and needs no sample."""

_DRAWN_BY = pa.schema({"transaction_id": pa.string(), "timestamp": TIME, "route": pa.string()}).append(ENTRY)
_ACCUSING = pa.schema({"transaction_id": pa.string(), "is_fraud": pa.bool_()})


def accused_in(labels: Table, since: int, entries: range) -> pa.Array:
    """The ids that these labels call fraud, omitting some that came before `since`."""
    ids = (trimmed(rows[0].filter(rows[1])) for rows in labels.pieces(_ACCUSING, since, entries=entries))
    return pa.concat_arrays([pa.array([], pa.string()), *ids]).unique()


class Sample:
    """The copies, and the drawing of payments from them and from the rest of the ledger."""

    def __init__(self, table: Table, scored: Table, labels: Table, index: Index) -> None:
        self.table, self._scored, self._labels, self._index = table, scored, labels, index

    def draw(
        self, columns: pa.Schema, share: float, accused: pa.Array, since: int, until: int, end: int
    ) -> tuple[pa.Table, Ints]:
        """Of these times and the first `end` entries, the notable payments and those that are drawn.

        Also the entries of those that are only notable. `columns` has at least an id, a time and an entry.
        """
        state, limit, asked = self.table.storage.state(), int(share * KEYS.high), columns
        since, columns = max(since, self._scored.oldest), pa.unify_schemas([columns, _DRAWN_BY])
        copied = state.mark.entries if share <= KEPT_SHARE else 0
        parts = [part for part in state.parts if copied and part.timestamp.meets(since, until)]
        drawn = columns.append(DRAW)
        tables = [
            drawn.empty_table(),
            *self.table.storage.each(lambda p: self._copies(p, drawn, limit), parts),
        ]

        keys = np.sort(keys_of(accused))
        for rows in self._scored.pieces(columns, since, until, range(copied, end)):
            draws = _draws(rows, keys)
            tables.append(rows.append_column(DRAW, pa.array(draws)).filter(draws < limit))
        if copied:  # and those that were accused since they were passed over
            rows = pa.concat_tables(tables)
            there = trimmed(rows["transaction_id"].filter(numbers(rows[DRAW.name]) == NOTABLE))
            entries = self._index.find("transaction_id", accused.filter(pc.invert(pc.is_in(accused, there))))
            for found in self._scored.locate(entries):
                tables.append(found.read(columns).append_column(DRAW, pa.repeat(NOTABLE, len(found.rows))))

        rows = pa.concat_tables(tables)
        entries, times = numbers(rows[ENTRY.name]), numbers(rows["timestamp"])
        wanted = np.zeros(len(rows), bool)
        wanted[np.unique(entries, return_index=True)[1]] = True
        rows = rows.filter(wanted & (entries < end) & (since <= times) & (times <= until))
        notable = rows.select(["transaction_id", ENTRY.name]).filter(numbers(rows[DRAW.name]) == NOTABLE)
        return rows.select(asked.names), numbers(notable[1])[keys_of(notable[0]) >= limit]

    def notable_times(self) -> Ints:
        """Of the notable payments that have been copied."""
        columns = pa.schema([("timestamp", TIME), DRAW])
        tables = self.table.storage.each(lambda part: self._copies(part, columns, 0), self.table.parts())
        return numbers(pa.concat_tables([columns.empty_table(), *tables])[0])

    def locate(self, entries: Ints) -> Iterator[Found]:
        """One copy of each of these ascending and distinct entries, as far as a draw would give them."""
        unseen = np.ones(len(entries), bool)
        for part in self.table.parts(entries=range(entries[0], entries[-1] + 1)):
            file, rows = self.table.storage.open(part), []
            for group, start in enumerate(file.starts[:-1]):
                stored = numbers(file.read([ENTRY.name], [group])[0])
                hits = np.flatnonzero(are_among(stored, entries))
                if not len(hits) and file.lows[group] != NOTABLE:
                    break
                places, firsts = np.unique(entries.searchsorted(stored[hits]), return_index=True)
                rows.append(start + np.sort(hits[firsts[unseen[places]]]))
                unseen[places] = False
            if len(found := np.concatenate([np.empty(0, np.int64), *rows])):
                yield Found(part, file, found)

    def catch_up(self) -> bool:
        """Take one step, if one is due."""
        mark, rows, labels = self.table.mark, self._scored.mark.entries, self._labels.mark.entries
        if rows < FEWEST_ROWS or (rows - mark.entries < ROWS_BEHIND and labels - mark.labels < LABELS_BEHIND):
            return False
        # At first, all labels are still to meet their payments among the new rows.
        heard, step = (
            next_step(mark.labels if mark.entries else labels, labels),
            next_step(mark.entries, rows),
        )
        late = self._index.find("transaction_id", accused_in(self._labels, 0, heard))
        late, new = late[late < step.start], self._scored.read(_DRAWN_BY, entries=step)
        times = numbers(new["timestamp"])
        # A label may come before its payment. One stray date must not make it read all labels.
        since = int(np.quantile(times, 0.01)) - clock.DAY if len(new) else clock.LATEST
        draws = _draws(new, np.sort(keys_of(accused_in(self._labels, since, range(heard.stop)))))
        kept = (draws < KEPT_SHARE * KEYS.high) & (times <= clock.now() + clock.DAY)
        entries = np.concatenate([late, numbers(new[ENTRY.name])[kept]])
        order = entries.argsort()
        entries, draws = entries[order], np.concatenate([np.full(len(late), NOTABLE), draws[kept]])[order]

        by_layout = defaultdict[str, list[pa.Table]](list)
        for found in self._scored.locate(entries):
            copies = take(found.file, found.file.schema.names, found.rows)
            own = draws[entries.searchsorted(numbers(copies[ENTRY.name]))]
            by_layout[found.part.layout].append(copies.append_column(DRAW, pa.array(own)))
        self.table.put(map(pa.concat_tables, by_layout.values()), Mark(entries=step.stop, labels=heard.stop))
        self.table.compact()
        return True

    def _copies(self, part: Part, columns: pa.Schema, limit: int) -> pa.Table:
        file = self.table.storage.open(part)
        if not (groups := np.flatnonzero(file.lows < limit).tolist()):
            return columns.empty_table()
        rows = conformed(file.read([n for n in columns.names if n in file.schema.names], groups), columns)
        return rows[: numbers(rows[DRAW.name]).searchsorted(limit)]


def are_among(values: Ints, ascending: Ints) -> Bools:
    if not len(ascending):
        return np.zeros(len(values), bool)
    found: Bools = ascending[ascending.searchsorted(values).clip(max=len(ascending) - 1)] == values
    return found


def _draws(rows: pa.Table, accused_keys: Ints) -> Ints:
    keys = keys_of(rows["transaction_id"])
    reviewed = pc.equal(rows["route"], "review").fill_null(False).to_numpy()
    return np.where(reviewed | are_among(keys, accused_keys), NOTABLE, keys)
