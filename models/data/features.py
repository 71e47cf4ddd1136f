"""A batch of named features, before any encoding."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from ...arrays import Bools, Floats, Ints, Texts

Rows = slice | Ints | Bools

_NONE = np.array(None)


class OptionalGroup(NamedTuple):
    """Numeric columns that may be unknown together, and the share of rows in which training hides them."""

    columns: tuple[int, ...]
    share: float


@dataclass(frozen=True)
class Schema:
    """The names of the features, by kind and in column order."""

    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    optional: tuple[OptionalGroup, ...] = field(default=(), compare=False)

    def __hash__(self) -> int:
        """Caches look a schema up for every batch, and it may have thousands of names."""
        return len(self.numeric)

    @property
    def names(self) -> tuple[str, ...]:
        return self.numeric + self.categorical


@dataclass(frozen=True)
class Features:
    """Features as two matrices whose columns follow `schema`."""

    schema: Schema
    numeric: Floats  # (rows, numeric), float32; NaN where missing
    categorical: Texts  # (rows, categorical); see `category`

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        numeric, categorical = [part.numeric for part in parts], [part.categorical for part in parts]
        return cls(parts[0].schema, np.concatenate(numeric), np.concatenate(categorical))

    def __len__(self) -> int:
        return len(self.numeric)

    def __getitem__(self, rows: Rows) -> Self:
        return type(self)(self.schema, self.numeric[rows], self.categorical[rows])

    def blended(self, donors: Self, swapped: Bools) -> Self:
        """With the donors' values where `swapped`, which is (rows, features). One row can serve for all."""
        numeric, categorical = np.hsplit(swapped, [len(self.schema.numeric)])
        return type(self)(
            self.schema,
            np.where(numeric, donors.numeric, self.numeric),
            np.where(categorical, donors.categorical, self.categorical),
        )

    def missing(self) -> Bools:
        """Which values are absent: (rows, features), in the order of `schema.names`."""
        return np.concatenate([np.isnan(self.numeric), np.equal(self.categorical, _NONE)], axis=1)
