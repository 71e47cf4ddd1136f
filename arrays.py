"""Type aliases for the NumPy arrays that Dubio's modules exchange."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.floating[Any]]
Texts = NDArray[np.object_]
"""Each element is a `str`, or `None` where it is missing."""

FLOAT32_MAX = float(np.finfo(np.float32).max)


def without(mask: Bools, rows: Collection[int]) -> Bools:
    if not rows:
        return mask
    rest = mask.copy()
    rest[list(rows)] = False
    return rest
