"""Verification latency: the distribution of label delays, estimated from right-truncated observations.

A payment of last week can only show a delay of less than a week, so the delays seen are too short. The
Lynden-Bell estimator undoes that: each delay is weighed only against payments old enough to have shown it.
"""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.stats import gumbel_l, norm

from ...arrays import Floats, Ints
from ...clock import SECOND

FEWEST_LABELS = 30

_OLD_ENOUGH = 0.9
"""The quantile of the payments' ages beyond which too few are left to count on."""
_FITTED_LABELS = 5000
_FAR = 100
_LEAST_ARRIVED = 0.01
"""The share of their labels that the oldest payments are taken to have had, unless the labels insist."""
_NARROWEST = 0.01
"""The least spread of a fitted tail, on the logarithm's scale: about a hundredth of the delay."""


@dataclass(frozen=True)
class Delays:
    """The cumulative distribution of label delays in milliseconds, as a step function."""

    steps: Floats
    shares: Floats
    """Of all labels that will ever come, those that have by each step."""

    @classmethod
    def fit(cls, delays: Ints, ages: Ints) -> Self:
        """Fit to each label's delay and the present age of its payment. Too few labels give no steps."""
        if len(delays) < FEWEST_LABELS:
            return cls(np.empty(0), np.empty(0))
        horizon = max(float(np.quantile(ages, _OLD_ENOUGH)), SECOND)
        steps, arrivals = np.unique(delays[delays <= horizon], return_counts=True)
        # Of the labels that took at most a step and could have taken that long, the share that took less.
        exposed = arrivals.cumsum() - np.sort(ages).searchsorted(steps)
        sooner = 1 - arrivals / (exposed + (steps > steps[0]) * (exposed == arrivals))
        within = np.append(sooner[:0:-1].cumprod()[::-1], 1)
        if _is_fixed(delays):
            return cls(steps.astype(float), within)

        # The counts say nothing of what lies beyond the horizon, so a fitted tail stands in: log-normal
        # or Weibull, which are these two families on the logarithm's scale.
        _, family, centre, spread = min(
            (_fit_tail(f, delays, ages) for f in (norm, gumbel_l)), key=itemgetter(0)
        )
        beyond = horizon * np.geomspace(1, 1000, 300)
        tail = family.cdf(_standardised(np.log(beyond), centre, spread))
        return cls(np.append(steps, beyond), np.append(within * tail[0], tail))

    @property
    def is_known(self) -> bool:
        return bool(len(self.steps))

    def arrived(self, ages: Ints) -> Floats:
        """The share of their labels that payments of these ages have had; 0 while nothing is known."""
        return np.append(0, self.shares)[self.steps.searchsorted(ages, side="right")]

    def quantile(self, share: float) -> float | None:
        reached = np.flatnonzero(self.shares >= share)
        return float(self.steps[reached[0]]) if len(reached) else None


def _is_fixed(delays: Ints) -> bool:
    """Whether the longer half of the labels, but for a few, took the same time, as on a schedule.

    No tail is that narrow, so a fit would take them for the very first of a flood that is still to come.
    """
    middle, long = np.quantile(delays, [0.5, 0.9])
    return bool(long - middle <= _NARROWEST * middle)


def _fit_tail(family: Any, delays: Ints, ages: Ints) -> tuple[float, Any, float, float]:
    """The member that best explains the longer half of the delays, given that none exceeds its age.

    Returns its cost, the family, its centre and its spread.
    """
    every = len(delays) // _FITTED_LABELS + 1
    took, limit = (np.log(values[::every].clip(min=SECOND)) for values in (delays, ages))
    middle = np.median(took)
    long, bound = took[took >= middle], np.minimum(limit[took < middle], middle)

    def cost(parameters: Floats) -> float:
        centre, log_spread = parameters
        longs, bounds, limits = (
            _standardised(logs, centre, np.exp(log_spread)) for logs in (long, bound, limit)
        )
        arrived = _log_cdf(family, limits)
        likelihood = (
            (family.logpdf(longs) - log_spread).sum() + _log_cdf(family, bounds).sum() - arrived.sum()
        )
        # A young ledger fits any far median equally well: a weak prior keeps it near what was seen.
        prior = ((centre - middle) / 2) ** 2 / 2 + log_spread**2 / 2
        # Far enough below its centre, a narrow member looks the same wherever that centre lies.
        too_few = min(arrived.max() - np.log(_LEAST_ARRIVED), 0)
        return float(prior + too_few**2 - likelihood) / len(took)

    best = minimize(cost, [middle, 0], bounds=[(middle - 5, middle + 5), np.log([_NARROWEST, 3])])
    return float(best.fun), family, float(best.x[0]), float(np.exp(best.x[1]))


def _standardised(logs: Floats, centre: float, spread: float) -> Floats:
    """Cut where the Weibull's exponential would overflow."""
    return np.minimum((logs - centre) / spread, _FAR)


def _log_cdf(family: Any, points: Floats) -> Floats:
    """Far below its centre, SciPy's underflows for the Weibull, whose own is a straight line there."""
    near = points.clip(min=-_FAR) if family is gumbel_l else points
    logs: Floats = family.logcdf(near) + points - near
    return logs
