"""An index from the values of entities other than the card to their payments.

A key is a value's hash, with a hash of its field in the lowest bits. So a value's keys lie side by side, and
one look-up finds it in whichever field it is.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from ....arrays import Ints
from ....models.data.profiles import CARD
from ..entities import entities_of
from ..storage.parts import Part
from ..table import ALL, ENTRY, Table
from .index import Index, keys_of
from .trailing import ROWS_BEHIND

FIELDS = 2**10
"""Two fields rarely have the same bits. A reader checks the rows that it is given."""


class EntityIndex(Index):
    """It remembers the keys of the rows that it has yet to take in, for those are slow to work out."""

    def __init__(self, table: Table, source: Table) -> None:
        super().__init__(table, source, (), ROWS_BEHIND)
        self._latest_keys = lru_cache(64)(self._keys_of)

    def entries_of(self, field: str, value: str) -> Ints:
        """In ascending order."""
        return np.unique(self._look_up(_keys([value], field))[1])

    def latest_with(self, value: str) -> Ints:
        """The last entry of each field that has had this value."""
        keys, entries = self._look_up(_keys([value]) + np.arange(FIELDS))
        return np.array([entries[keys == key].max() for key in np.unique(keys)], np.int64)

    def _look_up(self, wanted: Ints) -> tuple[Ints, Ints]:
        """The `wanted` keys are consecutive."""
        state, pairs = self.table.storage.state(), [np.empty((2, 0), np.int64)]
        for found in self._having(state.parts, wanted):
            pairs.append(np.stack([found.numbers("key"), found.numbers(ENTRY.name)]))
        for part in self._source.parts(entries=(latest := ALL[state.mark.entries :])):
            own = self._latest_keys(part, latest)
            pairs.append(own[:, (wanted[0] <= own[0]) & (own[0] <= wanted[-1])])
        keys, entries = (joined := np.concatenate(pairs, axis=1))[:, joined[1] >= self._first_kept()]
        return keys, entries

    def _keys_in(self, entries: range) -> Iterator[tuple[Ints, Ints]]:
        return (tuple(self._keys_of(part, entries)) for part in self._source.parts(entries=entries))

    def _keys_of(self, part: Part, entries: range) -> Ints:
        """(2, keys): each key above its entry."""
        found, pairs = self._source.within(part, entries), [np.empty((2, 0), np.int64)]
        for field, (values, places) in entities_of(found.file, found.rows).items() if len(found.rows) else ():
            if (field,) != CARD:
                stated = places >= 0
                own = _keys(values, field)[places[stated]], found.numbers(ENTRY.name)[stated]
                pairs.append(np.stack(own))
        return np.concatenate(pairs, axis=1)


def _keys(values: list[str], field: str | None = None) -> Ints:
    hashes = keys_of(pa.array(values, pa.string()))
    return hashes - hashes % FIELDS + (xxh3_64_intdigest(field.encode()) % FIELDS if field else 0)
