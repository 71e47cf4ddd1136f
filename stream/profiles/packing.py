"""Per-key histories as packed bytes, which is how Redis and the memory store hold them."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...arrays import Ints, Texts

Records = NDArray[np.void]


class Keys(NamedTuple):
    """A dictionary-encoded column of card or merchant ids."""

    names: list[str]
    """The distinct ids."""
    places: Ints
    """Each row's index into `names`; -1 where it has no id."""

    @classmethod
    def of(cls, column: Texts) -> "Keys":
        """
        >>> Keys.of(np.array(["b", None, "a", "b"]))
        Keys(names=['b', 'a'], places=array([ 0, -1,  1,  0]))
        """
        coded = pa.array(column, pa.string()).dictionary_encode()
        return cls(coded.dictionary.to_pylist(), coded.indices.fill_null(-1).to_numpy().astype(np.int64))


def unpack(packed: Mapping[str, bytes], keys: Sequence[str], dtype: np.dtype[Any]) -> tuple[Ints, Records]:
    """The records of all `keys` end to end, and before them the place in `keys` of each one's owner."""
    values = list(map(packed.get, keys, repeat(b"")))
    counts = np.fromiter(map(len, values), np.int64, len(keys)) // dtype.itemsize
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
