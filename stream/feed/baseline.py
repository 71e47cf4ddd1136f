"""The feed monitor's rolling baseline: daily symptom rates, whose median counts as usual.

So a change that lasts for over half of `DAYS` becomes the new normal. Only days with traffic count, so
neither a gap nor a jump of the clock ages it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...clock import DAY
from .symptoms import Kind, Symptoms

DAYS = 15
BLOCK = 256
"""A day can end only after each block of this many rows, whose median says what day it is."""
FIRST_DAY = 4 * BLOCK
LONG_AGO = 90 * DAY
OTHER_UNIT = 0.9
"""A number that is too large, or too small, in this share of a day's rows has changed its unit."""


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """How common each symptom was on each of the last `DAYS` days, and today's counts so far."""

    shares: Floats  # (DAYS, symptoms); what training suggests, until there have been so many days
    growth: Floats  # (numeric,): by how much each number's typical size has changed since training
    dates: tuple[int, ...] = ()
    volumes: tuple[int, ...] = ()
    today: Ints  # (symptoms,)
    rows_today: int = 0

    @classmethod
    def before_traffic(cls, symptoms: Symptoms) -> Self:
        return cls(
            shares=np.tile(symptoms.expected, (DAYS, 1)),
            growth=np.ones(len(symptoms.numeric)),
            today=np.zeros(len(symptoms.all), np.int64),
        )

    @cached_property
    def usual(self) -> Floats:
        """The share of rows that show each symptom; NaN where nothing is known yet."""
        usual: Floats = np.median(self.shares, axis=0)
        return usual

    @cached_property
    def weekly(self) -> int:
        return sum(self.volumes[-7:])

    @cached_property
    def daily(self) -> float | None:
        return float(np.median(self.volumes)) if len(self.volumes) >= 5 else None

    @cached_property
    def earliest(self) -> int:
        """The earliest time that a transaction can plausibly have."""
        return int(np.median(self.dates)) * DAY - LONG_AGO if self.dates else 0

    def end_of_day(self, earlier: Ints, times: Ints) -> tuple[int, int] | None:
        """After how many of these rows the day ends, and the next one's date. `earlier` is a whole block."""
        for end in range(BLOCK - self.rows_today % BLOCK, len(times) + 1, BLOCK):
            block = np.append(earlier[end:], times[max(end - BLOCK, 0) : end])
            date = int(np.median(block)) // DAY
            if date not in self.dates and (self.dates or self.rows_today + end >= FIRST_DAY):
                return end, date
        return None

    def counting(self, shown: Bools) -> Self:
        counted = object.__new__(type(self))  # with what it has cached, which depends only on the past days
        vars(counted).update(
            vars(self), today=self.today + shown.sum(0), rows_today=self.rows_today + len(shown)
        )
        return counted

    def on(self, date: int, symptoms: Symptoms) -> Self:
        """The baseline for a new date, with today moved among the past days."""
        high, low = symptoms.of_kind(Kind.HIGH), symptoms.of_kind(Kind.LOW)
        day = self.today / self.rows_today
        # Cents for euros never become normal: the model would take them at face value, and decline all.
        day = np.where((high | low) & (day >= OTHER_UNIT), self.usual, day)
        shares = np.vstack([np.where(np.isnan(self.shares), day, self.shares)[1:], day])

        # Inflation does. Once most values are far above the typical size, that size is doubled.
        usual = np.median(shares, axis=0)
        steps = (usual[high] > 0.5).astype(int) - (usual[low] > 0.5)
        for side in (high, low):
            shares[:, np.flatnonzero(side)[steps != 0]] = 0.5
        return type(self)(
            shares=shares,
            growth=self.growth * 2.0**steps,
            dates=(*self.dates, date)[-DAYS:],
            volumes=(*self.volumes, self.rows_today)[-DAYS:],
            today=np.zeros_like(self.today),
        )
