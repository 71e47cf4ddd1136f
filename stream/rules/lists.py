"""A list as scorers hold it: the sorted hashes of its values, each with its expiry.

A look-up is a binary search, so its cost hardly depends on the list's length, and no value is stored.
"""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike, NDArray
from xxhash import xxh3_64_intdigest

from ...arrays import Floats, Ints
from ...clock import LATEST
from ...errors import InputError
from ...files import Location, require_format, write_whole
from ..profiles.packing import Keys

FORMAT = 1
MOST_ENTRIES = 5_000_000

Hashes = NDArray[np.uint64]


def hashes_of(values: Collection[str]) -> Hashes:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, values)), np.uint64, len(values))


@dataclass(frozen=True, eq=False)
class Members:
    """The values on one list, which are given as `Field.compared` has them. It is never changed in place."""

    hashes: Hashes = field(default_factory=lambda: np.empty(0, np.uint64))
    untils: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.hashes)

    def plus(self, values: Collection[str], untils: ArrayLike = LATEST) -> Self:
        """With these too, each until its time. Of a value that is there already, the new time counts."""
        new, ends = hashes_of(values), np.broadcast_to(np.asarray(untils, np.int64), len(values))
        new, last = np.unique(new[::-1], return_index=True)
        rest = self._without(new)
        places = rest.hashes.searchsorted(new)
        return type(self)(
            np.insert(rest.hashes, places, new), np.insert(rest.untils, places, ends[::-1][last])
        )

    def minus(self, values: Collection[str]) -> Self:
        return self._without(hashes_of(values))

    def look_up(self, values: Keys, times: Ints) -> Floats:
        """For each row, 1 if its value is listed at its time, 0 if it is not, and NaN if it has none."""
        untils = np.zeros(len(values.names) + 1, np.int64)
        if len(self):
            places = self.hashes.searchsorted(hashes := hashes_of(values.names))
            found = self.hashes.take(places, mode="clip") == hashes
            untils[:-1] = self.untils.take(places, mode="clip") * found
        return np.where(values.places < 0, np.nan, times < untils[values.places])

    def _without(self, hashes: Hashes) -> Self:
        if not len(self):
            return self
        places = self.hashes.searchsorted(hashes)
        gone = places[self.hashes.take(places, mode="clip") == hashes]
        return replace(self, hashes=np.delete(self.hashes, gone), untils=np.delete(self.untils, gone))


def save_members(members: Members, folder: Location) -> Location:
    """As one safetensors file, named by its hash."""
    content = safetensors.numpy.save(vars(members) | {"format": np.array(FORMAT)})
    write_whole(path := folder / f"{hashlib.sha256(content).hexdigest()}.safetensors", content)
    return path


def load_members(path: Location) -> Members:
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != path.stem:
        raise InputError(f"{path} is damaged: it does not match its hash. Restart `dubio feedback`.")
    arrays = safetensors.numpy.load(content)
    require_format(path, int(arrays.pop("format")), FORMAT)
    return Members(**arrays)
