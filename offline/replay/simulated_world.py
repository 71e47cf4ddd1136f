"""The simulated parts of a replay: the investigators, and the delays of labels from outside."""

import re
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...clock import DAY, MINUTE
from ...errors import InputError
from ..history import History
from ..reading import parse_duration

WIDEST_SPREAD = 5
REVIEWED_FRAUDS, DECLINED_FRAUDS = 0.05, 0.5
"""Shares of all frauds, roughly as the default policy has them."""


class LabelDelay(Protocol):
    """A model of when labels from outside, such as chargebacks, arrive."""

    @property
    def needs_payment(self) -> bool:
        """Whether only a payment that went through can bring a label."""

    @property
    def as_stated(self) -> bool:
        """Whether the history's own label times are used."""

    def times(self, history: History, rng: np.random.Generator) -> Floats:
        """When each row's label would come; NaN for never."""


@dataclass(frozen=True)
class FixedDelay:
    """A constant label delay or, if `as_stated`, the label times that the history gives."""

    delay: int
    as_stated: bool = False
    needs_payment = False

    def times(self, history: History, rng: np.random.Generator) -> Floats:
        stated = ~np.isnan(history.label_times) & self.as_stated
        times = np.where(stated, history.label_times, history.transactions.times + self.delay)
        return np.where(np.isnan(history.labels), np.nan, times)


@dataclass(frozen=True)
class RealisticDelay:
    """Log-normal chargeback delays. Only a fraud that went through ever gets a label from outside."""

    median: int = 20 * DAY
    spread: float = 0.7
    """The deviation of the delay's logarithm."""
    needs_payment = True
    as_stated = False

    def times(self, history: History, rng: np.random.Generator) -> Floats:
        delays = self.median * rng.lognormal(0, self.spread, len(history))
        return np.where(history.labels == 1, history.transactions.times + delays.round(), np.nan)

    def as_profiles_see_them(self, history: History, rng: np.random.Generator) -> Floats:
        """Label times for training, when no model decides yet. NaN stands for the usual label delay.

        Live, profiles hear of a reviewed fraud within minutes, and take a declined one for fraud when its day
        closes. Only the rest wait for their chargebacks.
        """
        draws, at_once = rng.random(len(history)), history.transactions.times + Investigators().delay
        choices = [history.labels != 1, draws < REVIEWED_FRAUDS, draws < REVIEWED_FRAUDS + DECLINED_FRAUDS]
        return np.select(choices, [np.nan, at_once, np.nan], self.times(history, rng))


def label_delay_of(text: str) -> FixedDelay | RealisticDelay:
    """As `--label-delay` spells it: a duration, or `realistic` with an optional median and spread."""
    match text.split(":"):
        case ["realistic"]:
            return RealisticDelay()
        case ["realistic", median]:
            return RealisticDelay(parse_duration(median))
        case ["realistic", median, spread]:
            if not re.fullmatch(r"\d*\.?\d+", spread.strip()) or float(spread) > WIDEST_SPREAD:
                raise InputError(
                    f'The spread in --label-delay is a number from 0 to {WIDEST_SPREAD}; "{spread}" is not.'
                )
            return RealisticDelay(parse_duration(median), float(spread))
    return FixedDelay(parse_duration(text))


@dataclass(frozen=True)
class Investigators:
    """The capacity, speed and error rate of the simulated review team."""

    capacity: float | None = None
    """Cases a day, at an even pace around the clock; `None` for no limit."""
    delay: int = 10 * MINUTE
    """From taking up a case to the verdict."""
    error_rate: float = 0


class Queue:
    """The simulated review queue: first come, first served.

    A case that cannot be settled in time is left to its deadline.
    """

    def __init__(self, investigators: Investigators, review_window: int) -> None:
        self._delay, self._window = investigators.delay, review_window
        self._spacing = DAY / (investigators.capacity or np.inf)
        self._free_at = np.inf if investigators.capacity == 0 else 0.0

    def settle(self, arrivals: Ints) -> tuple[Floats, Bools]:
        """When each case is settled, and whether by a verdict."""
        settled, by_verdict = (arrivals + self._window).astype(float), np.zeros(len(arrivals), dtype=bool)
        for case, arrival in enumerate(arrivals.tolist()):
            start = max(arrival, self._free_at)
            if start + self._delay <= settled[case]:
                settled[case], by_verdict[case] = round(start + self._delay), True
                self._free_at = start + self._spacing
        return settled, by_verdict
