"""A category as a fixed pattern of signs, which needs no vocabulary and is the same at every bank."""

from collections.abc import Sequence
from hashlib import shake_128

import numpy as np

from .arrays import Floats


def signatures(names: Sequence[str | None], size: int) -> Floats:
    """(names, size) of ±1. Two different names agree in about half their places.

    >>> signatures(["web", "shop", "web"], 4).tolist()
    [[-1.0, 1.0, 1.0, 1.0], [-1.0, -1.0, -1.0, 1.0], [-1.0, 1.0, 1.0, 1.0]]
    """
    length, places = -(-size // 8), {name: place for place, name in enumerate(set(names))}
    rows = np.fromiter(map(places.__getitem__, names), np.int64, len(names))
    hashes = b"".join(shake_128((name or "").encode()).digest(length) for name in places)
    bits = np.unpackbits(np.frombuffer(hashes, np.uint8).reshape(-1, length), axis=1, count=size)
    return (bits.astype(np.float32) * 2 - 1).take(rows, axis=0)
