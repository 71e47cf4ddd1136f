"""Profiles as packed bytes, which is how Redis and the memory store hold them, and the changes to those."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from itertools import accumulate, count, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...arrays import Ints
from ...compiled import Vector, subroutine

Records = NDArray[np.void]

_TIME_BITS = 38
"""Enough for any date, in seconds."""


class Keys(NamedTuple):
    """A dictionary-encoded column, such as the values of an entity."""

    names: list[str]
    """The distinct values."""
    places: Ints
    """Each row's index into `names`; -1 where it has no value."""

    @classmethod
    def of(cls, column: Iterable[str | None]) -> "Keys":
        """
        >>> Keys.of(np.array(["b", None, "a", "b"]))
        Keys(names=['b', 'a'], places=array([ 0, -1,  1,  0]))
        """
        values = column.tolist() if isinstance(column, np.ndarray) else list(column)
        places: dict[Any, int] = dict.fromkeys(values, -1)
        names = [name for name in places if name is not None]
        places.update(zip(names, count()))
        return cls(names, np.fromiter(map(places.__getitem__, values), np.int64, len(values)))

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
        places = which.nonzero()[0] if which.dtype == bool else which
        return Cells(self.owners.take(places), self.records.take(places))

    def followed_by(self, more: "Cells") -> "Cells":
        # As bytes, for NumPy joins records field by field.
        records = np.frombuffer(self.records.tobytes() + more.records.tobytes(), self.records.dtype)
        return Cells(np.concatenate([self.owners, more.owners]), records)


class Arrived(NamedTuple):
    """What each row of a batch adds to a table by itself, before any of it is merged."""

    keys: Sequence[str]
    rows: Ints
    cells: Cells


class Changes(NamedTuple):
    """What a batch does to one profile, key by key. It holds whatever another scorer has added meanwhile.

    If a key's bytes still start with `replaced`, that start becomes `replacements`. Then `additions` follow.
    """

    keys: Sequence[str] = ()
    replaced: Sequence[bytes] = ()
    replacements: Sequence[bytes] = ()
    additions: Sequence[bytes] = ()
    lifetime: int = 0
    """Seconds for which a key is kept after this."""
    arrived: Arrived | None = None

    def apply(self, packed: MutableMapping[str, bytes]) -> None:
        """In memory. `write_profiles.lua` does the same in Redis."""
        for key, replaced, replacement, addition in zip(*self[:4], strict=True):
            value = packed.get(key, b"")
            if replaced and value.startswith(replaced):
                value = replacement + value[len(replaced) :]
            packed[key] = value + addition


def changes(arrived: Arrived, replaced: Cells, replacements: Cells, additions: Cells) -> Changes:
    """Those of the keys that gain something. Each of the three must be sorted by owner."""
    added = _bytes_by_owner(additions)
    old, new = (
        list(map(_bytes_by_owner(cells).get, added, repeat(b""))) for cells in (replaced, replacements)
    )
    return Changes([arrived.keys[owner] for owner in added], old, new, list(added.values()), arrived=arrived)


def unpack(packed: Mapping[str, bytes], keys: Sequence[str], dtype: np.dtype[Any]) -> Cells:
    values = list(map(packed.get, keys, repeat(b"")))
    size = dtype.itemsize
    owners = np.arange(len(keys)).repeat([len(value) // size for value in values])
    return Cells(owners, np.frombuffer(b"".join(values), dtype))


def pack(keys: Sequence[str], cells: Cells) -> dict[str, bytes]:
    """The reverse of `unpack`, for cells that are sorted by owner. A key that owns none is left out."""
    return {keys[owner]: value for owner, value in _bytes_by_owner(cells).items()}


@subroutine
def bisect(ordered: Vector[np.integer[Any]], start: int, end: int, value: int) -> int:
    """The first place from `start` up to `end` that holds at least this value; `end` if none does."""
    while start < end:
        middle = (start + end) // 2
        start, end = (middle + 1, end) if ordered[middle] < value else (start, middle)
    return start


@subroutine
def span_of(owners: Vector[np.int64], owner: int) -> tuple[int, int]:
    """Where an owner starts and ends among sorted ones."""
    start = bisect(owners, 0, len(owners), owner)
    return start, bisect(owners, start, len(owners), owner + 1)


def by_owner_and_time(owners: Ints, seconds: Ints) -> Ints:
    """Keys that sort so."""
    keys: Ints = owners << _TIME_BITS | seconds
    return keys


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


def _bytes_by_owner(cells: Cells) -> dict[int, bytes]:
    if not len(cells.owners):
        return {}
    content, size = cells.records.tobytes(), cells.records.itemsize
    lengths = Counter(cells.owners.tolist())
    spans = pairwise(accumulate(lengths.values(), initial=0))
    return {
        owner: content[start * size : end * size] for owner, (start, end) in zip(lengths, spans, strict=True)
    }
