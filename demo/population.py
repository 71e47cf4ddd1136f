"""The simulator's cardholders and merchants, and the payments they make when nothing is amiss."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints

# Category: its share of the merchants, its usual amount in euros, and how much of it is sold online.
CATEGORIES = {
    "groceries": (0.26, 28.0, 0.05),
    "restaurants": (0.20, 22.0, 0.15),
    "transport": (0.14, 18.0, 0.20),
    "clothing": (0.12, 55.0, 0.45),
    "health": (0.07, 25.0, 0.10),
    "digital": (0.10, 7.0, 1.00),
    "electronics": (0.06, 130.0, 0.60),
    "travel": (0.05, 160.0, 0.75),
}
COUNTRIES = ("DE", "FR", "NL", "ES", "IT", "GB", "US", "TR", "BR", "TH")
HOME_COUNTRIES = (0.4, 0.3, 0.12, 0.1, 0.08)
USUAL_MERCHANTS = 10


@dataclass(frozen=True, kw_only=True)
class Population:
    """The simulated cards and merchants, each known by its index. Times are in days since the start."""

    days: int
    # By merchant.
    categories: Ints
    prices: Floats
    online: Floats  # the share of its sales
    # By card.
    homes: Ints  # indices into COUNTRIES
    rates: Floats  # everyday payments a day
    budgets: Floats  # its amounts against the usual ones
    hours: Floats  # the time of day around which it pays
    haunts: Ints  # (cards, USUAL_MERCHANTS), the favourite first
    issued: Floats  # before the start, so negative
    devices: Floats  # when its first device was first seen
    replacements: Floats  # when a new device takes over; often after the end

    @classmethod
    def draw(cls, rng: np.random.Generator, cards: int, days: int) -> Self:
        merchants = max(80, cards // 4)
        shares, prices, online = np.array(list(CATEGORIES.values())).T
        # Every category needs a merchant, however small the town.
        categories = rng.permutation(
            np.concatenate(
                [np.arange(len(shares)), rng.choice(len(shares), merchants - len(shares), p=shares)]
            )
        )
        return cls(
            days=days,
            categories=categories,
            prices=prices[categories] * rng.lognormal(0, 0.25, merchants),
            online=online[categories],
            homes=rng.choice(len(HOME_COUNTRIES), cards, p=HOME_COUNTRIES),
            rates=rng.gamma(5, 1.27 / 5, cards),
            budgets=rng.lognormal(0, 0.35, cards),
            hours=rng.normal(14.5, 2, cards),
            haunts=rng.integers(merchants, size=(cards, USUAL_MERCHANTS)),
            issued=-rng.gamma(2, 350, cards),
            devices=-rng.gamma(1.5, 200, cards),
            replacements=rng.exponential(300, cards),
        )

    def merchants_in(self, rng: np.random.Generator, categories: tuple[str, ...], count: int) -> Ints:
        wanted = np.isin(list(CATEGORIES), categories)
        return rng.choice(np.flatnonzero(wanted[self.categories]), count)

    def episodes(
        self, rng: np.random.Generator, *, every: float, payments: tuple[int, int], lasting: float
    ) -> tuple[Ints, Floats, Ints]:
        """Runs of payments, one per card `every` so many days: each payment's card, time and run."""
        count = round(len(self.rates) * self.days / every)
        run = np.repeat(np.arange(count), rng.integers(*payments, size=count, endpoint=True))
        cards = rng.integers(len(self.rates), size=count)[run]
        starts = rng.integers(self.days, size=count) + rng.normal(15, 6, count) % 24 / 24
        return cards, starts[run] + rng.uniform(0, lasting, len(run)), run

    def waking_times(self, rng: np.random.Generator, cards: Ints, days: Floats | Ints) -> Floats:
        """A time on each of those days, at the card's usual hours."""
        times: Floats = np.floor(days) + rng.normal(self.hours[cards], 3.5) % 24 / 24
        return times

    def devices_of(self, cards: Ints, times: Floats) -> Floats:
        """When the device that each card's holder has at that time was first seen."""
        return np.where(times >= self.replacements[cards], self.replacements[cards], self.devices[cards])

    def pay(
        self, rng: np.random.Generator, cards: Ints, times: Floats, merchants: Ints | None = None
    ) -> pd.DataFrame:
        """Payments that follow each card's habits, for the callers to modify."""
        count = len(cards)
        if merchants is None:
            usual = self.haunts[cards, (rng.geometric(0.25, count) - 1) % USUAL_MERCHANTS]
            merchants = np.where(rng.random(count) < 0.85, usual, rng.integers(len(self.prices), size=count))
        return pd.DataFrame(
            {
                "card": cards,
                "time": times,
                "merchant": merchants,
                "amount": self.prices[merchants] * self.budgets[cards] * rng.lognormal(0, 0.55, count),
                "online": rng.random(count) < self.online[merchants],
                "country": self.homes[cards],
                "distance": rng.lognormal(1.5, 1.2, count),
                "device": self.devices_of(cards, times),
            }
        )
