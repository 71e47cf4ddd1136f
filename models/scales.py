"""Statistics of numeric columns that bear gaps and heavy tails. Each takes (rows, columns)."""

from collections.abc import Iterator, Sequence

import numpy as np

from .arrays import Floats


def present(numeric: Floats) -> Iterator[Floats]:
    """Each column's values without its gaps, as float64. A column with no value counts as one zero."""
    for column in numeric.T:
        values = column[~np.isnan(column)].astype(np.float64)
        yield values if len(values) else np.zeros(1)


def quantiles(numeric: Floats, shares: Sequence[float] | Floats) -> Floats:
    """Values that really occur: (shares, columns)."""
    columns = [np.quantile(values, shares, method="nearest") for values in present(numeric)]
    return np.array(columns).reshape(-1, len(shares)).T


def typical_size(numeric: Floats) -> Floats:
    """The median magnitude of each column's non-zero values, or 1 if it has none: (columns,)."""
    return np.array([np.median(np.abs(v[v != 0])) if v.any() else 1.0 for v in present(numeric)])
