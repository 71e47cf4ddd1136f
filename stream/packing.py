"""Per-key histories as packed bytes, which is how Redis and the memory store hold them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..models.arrays import Ints, Texts

Records = NDArray[np.void]


def distinct(keys: Iterable[str | None]) -> list[str]:
    return [key for key in dict.fromkeys(keys) if key is not None]


def places(keys: Texts, among: Sequence[str]) -> Ints:
    """Each key's place in `among`; -1 for a missing key."""
    place = {key: place for place, key in enumerate(among)}
    return np.array([place.get(key, -1) for key in keys.tolist()], dtype=np.int64)


def unpack(packed: Mapping[str, bytes], keys: Sequence[str], dtype: np.dtype[Any]) -> tuple[Ints, Records]:
    """The records of all `keys` end to end, and before them the place in `keys` of each one's owner."""
    values = [packed.get(key, b"") for key in keys]
    counts = np.array([len(value) for value in values], dtype=np.int64) // dtype.itemsize
    return np.repeat(np.arange(len(keys)), counts), np.frombuffer(b"".join(values), dtype=dtype)


def pack(keys: Sequence[str], owners: Ints, records: Records) -> dict[str, bytes]:
    """The reverse of `unpack`, for records that are sorted by owner. A key that owns none is left out."""
    content = records.tobytes()
    bounds = (np.searchsorted(owners, np.arange(len(keys) + 1)) * records.itemsize).tolist()
    return {
        key: content[start:end]
        for key, start, end in zip(keys, bounds, bounds[1:], strict=False)
        if end > start
    }
