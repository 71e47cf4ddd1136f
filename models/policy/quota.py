"""Rate limiting: admitting a share of traffic, by what is at stake.

A quota is a token bucket. Each payment earns it a fraction of a token, and each admission costs one. The
deeper it is in debt, the higher the stake that it asks for. So it holds its rate whatever the traffic does,
and it does not depend on where a batch ends.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...compiled import Out, Vector, compiled

LEVELS = np.arange(-8, 20) / 20
"""Debts, as shares of the capacity, each of which has its threshold. Below 0 is credit."""
_STEP, _MOST_CREDIT = 1 / 20, float(LEVELS[0])
_NUDGE = 1e-6
"""A debt that is exactly at a level stays there, however its sum was rounded."""


class Admission(NamedTuple):
    """A quota's result for a batch: the rows admitted, the thresholds and the remaining debt."""

    admitted: Bools
    thresholds: Floats
    """The one in force at each row."""
    debt: float
    """After the last row."""


@dataclass(frozen=True)
class Quota:
    """A token bucket that admits `rate` of the traffic, and raises its threshold as its debt grows."""

    rate: float
    thresholds: Floats  # (LEVELS,), rising
    slack: float
    """The most debt, as a share of what a week earns."""
    least_capacity: int = 10
    """Where traffic is light, or not yet known."""

    def admit(
        self, stakes: Floats, among: Bools, weekly: Ints, debt: float, *, exempt: Bools | None = None
    ) -> Admission:
        """Only the rows `among` apply, but `exempt` ones always pass.

        `weekly` is the number of payments in a week, as known at each row.
        """
        if exempt is not None and np.count_nonzero(exempt):
            stakes, among = np.where(exempt, np.inf, stakes), among | exempt
        admitted, thresholds = np.empty(len(stakes), bool), np.empty(len(stakes))
        capacity = self.slack * self.rate, self.least_capacity if self.rate else 1
        debt = _admit(
            np.asarray(stakes, np.float64),
            among,
            weekly,
            debt,
            self.rate,
            *capacity,
            self._ladder,
            admitted,
            thresholds,
        )
        return Admission(admitted, thresholds, float(debt))

    @cached_property
    def _ladder(self) -> Vector[np.float64]:
        """The threshold at each level, and beyond the last."""
        return np.append(self.thresholds if self.rate else np.full(len(LEVELS), np.inf), np.inf)


@compiled
def _admit(
    stakes: Vector[np.float64],
    among: Vector[np.bool_],
    weekly: Vector[np.int64],
    debt: float,
    rate: float,
    share_of_a_week: float,
    least_capacity: float,
    ladder: Vector[np.float64],
    admitted: Out[Vector[np.bool_]],
    thresholds: Out[Vector[np.float64]],
) -> float:
    """Gives the debt after the last row."""
    owed, last_admitted = debt, -1
    for row, stake in enumerate(stakes):
        capacity = max(share_of_a_week * weekly[row], least_capacity)
        owed = max(debt - rate * (row - last_admitted), _MOST_CREDIT * capacity)
        level = int((owed / capacity - _MOST_CREDIT) / _STEP + _NUDGE)
        thresholds[row] = ladder[min(level, len(ladder) - 1)]
        admitted[row] = among[row] and (stake > thresholds[row] or stake == np.inf)
        if admitted[row]:
            debt, owed, last_admitted = owed + 1, owed + 1, row
    return owed


def rising(usual: Floats, passing: Floats) -> Floats:
    """The thresholds that pass these shares of the `usual` stakes: (shares,).

    A share of 1 passes any stake. One of 0 passes none of the usual ones, and one of -n only those that are
    2ⁿ times the greatest, so that there is a choice by stake even in a flood of great ones.

    >>> rising(np.arange(1.0, 101), np.array([1, 0.5, 0.02, 0, -3])).tolist()
    [-inf, 50.0, 98.0, 100.0, 800.0]
    """
    ordered = np.sort(usual)[::-1] if len(usual) else np.zeros(1)
    places = (passing.clip(0, 1) * len(usual)).astype(int).clip(max=len(ordered) - 1)
    # Rounded up, so that rows which tie at a threshold stay out together.
    thresholds = np.ceil(ordered[places].astype(float) * 2.0 ** -passing.clip(max=0) * 1e6) / 1e6
    return np.where(passing >= 1, -np.inf, thresholds)
