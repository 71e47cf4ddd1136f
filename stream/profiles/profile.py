"""What all kinds of profile have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...clock import DAY, SECOND
from ...models.data.profiles import Statistic
from ..batches import Transactions
from .packing import Changes, Records

State = dict[str, dict[str, bytes]]
"""By a table's name, the packed profile of each value: of all values, or of those in one batch."""

LATENESS = 5 * DAY // SECOND
"""Seconds by which a transaction may be late, and still find all that its windows hold."""


class Rebuilding(dict[str, bytes]):
    """A table of a `State` that has not caught up. Its statistics are unknown, for they would be too low."""


class Payments(NamedTuple):
    """A batch, and how its rows are to be remembered."""

    batch: Transactions
    counted: Bools
    """The others, such as refunds, get features and leave no trace."""
    priced: Bools
    """The others count without their amounts."""


class TrafficProfile(ABC):
    """Some statistics of one entity's earlier payments, and the table that the scorers keep for them."""

    name: str
    """Of its table. It changes with anything that decides what the table holds."""

    def __init__(self, statistics: Sequence[Statistic]) -> None:
        self.statistics, self.entity = statistics, statistics[0].entity
        self.memory = max(one.seconds for one in statistics) + LATENESS
        """Seconds for which a payment matters."""

    @abstractmethod
    def follow(self, payments: Payments, state: State) -> tuple[list[Floats], Changes]:
        """Each statistic for each row, NaN without a value of the entity, and what the batch adds.

        A row sees the payments that arrived before it, also within the batch, unless they are dated after it.
        """


class Readout:
    """A compiled loop gives each row a record of all measures for each window. This picks the statistics."""

    def __init__(
        self, measures: np.dtype[np.void], statistics: Sequence[Statistic], *more_windows: int
    ) -> None:
        windows, names = sorted({*(one.seconds for one in statistics), *more_windows}), measures.names or ()
        self.windows: Ints = np.array(windows)
        """In seconds."""
        self._width = len(windows) * len(names)
        self._blank = np.full((1, self._width), np.nan).view(measures)
        self._places = np.array(
            [windows.index(one.seconds) * len(names) + names.index(one.measure) for one in statistics]
        )

    def blank(self, rows: int) -> Records:
        """(rows, windows), all NaN."""
        return self._blank.repeat(rows, 0)

    def columns(self, found: Records) -> list[Floats]:
        return list(np.ndarray((len(found), self._width), np.float64, found).take(self._places, 1).T)


def record_of(*measures: str) -> np.dtype[np.void]:
    return np.dtype([(name, np.float64) for name in measures])


def table_name(kind: str, *layout: object) -> str:
    return f"{kind}.{sha256(repr(layout).encode()).hexdigest()[:10]}"
