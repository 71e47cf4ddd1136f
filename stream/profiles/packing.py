"""Profiles as packed bytes, which is how Redis and the memory store hold them, and the changes to those."""

from collections.abc import Callable, Mapping, MutableMapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...arrays import Ints, Texts

Records = NDArray[np.void]


class Keys(NamedTuple):
    """A dictionary-encoded column, such as the values of an entity."""

    names: list[str]
    """The distinct values."""
    places: Ints
    """Each row's index into `names`; -1 where it has no value."""

    @classmethod
    def of(cls, column: Texts | pa.Array) -> "Keys":
        """
        >>> Keys.of(np.array(["b", None, "a", "b"]))
        Keys(names=['b', 'a'], places=array([ 0, -1,  1,  0]))
        """
        coded = pa.array(column, pa.string()).dictionary_encode()
        names = coded.dictionary.to_numpy(zero_copy_only=False).tolist()
        return cls(names, coded.indices.fill_null(-1).to_numpy().astype(np.int64))

    def take(self, rows: NDArray[Any]) -> "Keys":
        return Keys(self.names, self.places[rows])

    def mapped(self, change: Callable[[str], str]) -> "Keys":
        """With each value changed. Those that become equal are one, and one that becomes empty is none.

        >>> Keys.of(np.array(["b", " ", "b "], object)).mapped(str.strip)
        Keys(names=['b'], places=array([ 0, -1,  0]))
        """
        if (changed := list(map(change, self.names))) == self.names and "" not in changed:
            return self
        names = [name for name in dict.fromkeys(changed) if name]
        places = dict(zip(names, range(len(names)), strict=True))
        return Keys(names, np.array([*map(places.get, changed, repeat(-1)), -1])[self.places])


class Cells(NamedTuple):
    """The records of several values of an entity, end to end."""

    owners: Ints
    """For each record, its value's place among the keys."""
    records: Records

    def take(self, which: NDArray[Any]) -> "Cells":
        places = np.flatnonzero(which) if which.dtype == bool else which
        return Cells(self.owners.take(places), self.records.take(places))

    def followed_by(self, more: "Cells") -> "Cells":
        # As bytes, for NumPy joins records field by field.
        records = np.frombuffer(self.records.tobytes() + more.records.tobytes(), self.records.dtype)
        return Cells(np.concatenate([self.owners, more.owners]), records)


class Changes(NamedTuple):
    """What a batch does to one profile, key by key. It holds whatever another scorer has added meanwhile.

    If a key's bytes still start with `replaced`, that start becomes `replacements`. Then `additions` follow.
    """

    keys: Sequence[str] = ()
    replaced: Sequence[bytes] = ()
    replacements: Sequence[bytes] = ()
    additions: Sequence[bytes] = ()
    memory: int = 0
    """Seconds for which a payment matters."""

    def apply(self, packed: MutableMapping[str, bytes]) -> None:
        """In memory. `write_profiles.lua` does the same in Redis."""
        for key, replaced, replacement, addition in zip(*self[:4], strict=True):
            value = packed.get(key, b"")
            if replaced and value.startswith(replaced):
                value = replacement + value[len(replaced) :]
            packed[key] = value + addition


def changes(keys: Sequence[str], replaced: Cells, replacements: Cells, additions: Cells) -> Changes:
    """Those of the keys that gain something. Each of the three must be sorted by owner."""
    gaining = np.flatnonzero(np.bincount(additions.owners, minlength=len(keys)))
    old, new, added = (_bytes_of(cells, gaining) for cells in (replaced, replacements, additions))
    return Changes([keys[owner] for owner in gaining.tolist()], old, new, added)


def unpack(packed: Mapping[str, bytes], keys: Sequence[str], dtype: np.dtype[Any]) -> Cells:
    values = list(map(packed.get, keys, repeat(b"")))
    counts = np.fromiter(map(len, values), np.int64, len(keys)) // dtype.itemsize
    return Cells(np.repeat(np.arange(len(keys)), counts), np.frombuffer(b"".join(values), dtype=dtype))


def pack(keys: Sequence[str], cells: Cells) -> dict[str, bytes]:
    """The reverse of `unpack`, for cells that are sorted by owner. A key that owns none is left out."""
    values = _bytes_of(cells, np.arange(len(keys)))
    return {key: value for key, value in zip(keys, values, strict=True) if value}


def starts_of_runs(sorted_keys: Ints) -> NDArray[np.bool_]:
    """
    >>> starts_of_runs(np.array([3, 3, 5])).tolist()
    [True, False, True]
    """
    starts = np.ones(len(sorted_keys), bool)
    starts[1:] = sorted_keys[1:] != sorted_keys[:-1]
    return starts


def places_from_the_end(owners: Ints) -> Ints:
    """For sorted owners, how many later cells each one's owner has.

    >>> places_from_the_end(np.array([0, 0, 0, 4])).tolist()
    [2, 1, 0, 0]
    """
    places: Ints = np.bincount(owners).cumsum()[owners] - np.arange(1, len(owners) + 1)
    return places


def _bytes_of(cells: Cells, owners: Ints) -> list[bytes]:
    if not len(cells.owners):
        return [b""] * len(owners)
    content, size = cells.records.tobytes(), cells.records.itemsize
    starts, ends = ((cells.owners.searchsorted(owners + step) * size).tolist() for step in (0, 1))
    return [content[start:end] for start, end in zip(starts, ends, strict=True)]
