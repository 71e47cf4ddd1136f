"""Splitting the rows of one history among several banks."""

from dataclasses import dataclass, replace
from typing import Self
from zlib import crc32

import numpy as np
import pandas as pd

from ...arrays import Bools, Texts
from ...errors import InputError
from ...models.data.normalisation import category
from ...stream.profiles.packing import Keys
from ..history import History
from ..period import Period


@dataclass(frozen=True)
class Split:
    """Assigns rows to banks by a column: one bank for each value if there are few enough, else by hash."""

    column: str
    names: tuple[str, ...]
    by_value: bool

    @classmethod
    def of(cls, history: History, column: str, banks: int) -> Self:
        values = sorted(set(_values(history, column).names))
        if len(values) < 2:
            raise InputError(f'"{column}" has one value only, so it cannot split the rows. Name another.')
        if len(values) <= banks:
            return cls(column, tuple(values), by_value=True)
        return cls(column, tuple(f"bank {number}" for number in range(1, banks + 1)), by_value=False)

    def owners(self, history: History) -> Texts:
        """The bank of each row. A value that came only later falls to one by its hash."""
        values, rows = _values(history, self.column)
        names = [
            value
            if self.by_value and value in self.names
            else self.names[crc32(value.encode()) % len(self.names)]
            for value in values
        ]
        return np.array(names, object)[rows]


def part_of(period: Period, owned: Bools) -> Period:
    """The period with only one bank's rows, so that its derived features see no others either."""
    return replace(period, history=period.history[owned], start=int(owned[: period.start].sum()))


def _values(history: History, column: str) -> Keys:
    transactions, roles = history.transactions, history.roles
    features = transactions.features
    columns = {
        roles.id: transactions.ids,
        roles.card: transactions.cards,
        roles.merchant: transactions.merchants,
    }
    columns |= zip(features.schema.names, [*features.numeric.T, *features.categorical.T], strict=True)
    if column not in columns:
        raise InputError(
            f'--split-by "{column}" is not the column of the ids, cards or merchants, nor a feature. Choose '
            f"from {', '.join(filter(None, list(columns)[:20]))}{', …' if len(columns) > 20 else '.'}"
        )
    places, values = pd.factorize(columns[column])  # a gap is at -1
    names = [category(value) or "(empty)" for value in values.tolist()]
    return Keys(names + ["(empty)"] * bool((places < 0).any()), places)
