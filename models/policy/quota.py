"""Rate limiting: admitting a share of traffic, by what is at stake.

A quota is a token bucket. Each payment earns it a fraction of a token, and each admission costs one. The
deeper it is in debt, the higher the stake that it asks for. So it holds its rate whatever the traffic does,
and it does not depend on where a batch ends.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...arrays import Bools, Floats, Ints

LEVELS = np.arange(-8, 20) / 20
"""Debts, as shares of the capacity, each of which has its threshold. Below 0 is credit."""
_STEP = 1 / 20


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

    def admit(self, stakes: Floats, weekly: Ints, debt: float, *, exempt: Bools | None = None) -> Admission:
        """`weekly` is the number of payments in a week, as known at each row. `exempt` rows always pass."""
        capacities = np.maximum(self.slack * self.rate * weekly, self.least_capacity if self.rate else 1)
        ladder = np.append(self.thresholds if self.rate else np.full(len(LEVELS), np.inf), np.inf)
        stakes = stakes if exempt is None else np.where(exempt, np.inf, stakes)
        rows = np.flatnonzero((stakes > ladder[0]) | (stakes == np.inf))

        # Only the rows that could pass take a step of Python.
        passed, debts = [-1], [debt]
        bars, most_credit = ladder.tolist(), float(LEVELS[0])
        for row, stake, capacity in zip(
            *(x.tolist() for x in (rows, stakes[rows], capacities[rows])), strict=True
        ):
            owed = max(debts[-1] - self.rate * (row - passed[-1]), most_credit * capacity)
            level = min(int((owed / capacity - most_credit) / _STEP + _NUDGE), len(LEVELS))
            if stake > bars[level] or stake == np.inf:
                passed.append(row)
                debts.append(owed + 1)

        places, admitted = np.arange(len(stakes)), np.zeros(len(stakes), bool)
        admitted[passed[1:]] = True
        last = admitted.cumsum() - admitted
        earned = self.rate * (places - np.take(passed, last))
        owing = np.maximum(np.take(debts, last) - earned, most_credit * capacities)
        levels = ((owing / capacities - most_credit) / _STEP + _NUDGE).astype(int).clip(max=len(LEVELS))
        return Admission(admitted, ladder[levels], float(owing[-1] + admitted[-1]) if len(stakes) else debt)


_NUDGE = 1e-6
"""A debt that is exactly at a level stays there, however its sum was rounded."""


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
