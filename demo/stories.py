"""The simulator's scenarios: patterns of genuine spending, and kinds of fraud.

Each kind of fraud has a genuine look-alike, so that no model can be sure of all payments.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ..arrays import Bools, Ints
from .population import COUNTRIES, Population

Story = Callable[[np.random.Generator, Population], pd.DataFrame]

MINUTE = 1 / 1440
HOUR = 1 / 24
RESALEABLE = ("electronics", "clothing", "travel")


def everyday(rng: np.random.Generator, people: Population) -> pd.DataFrame:
    cards = np.repeat(np.arange(len(people.rates)), rng.poisson(people.rates * people.days))
    days = rng.integers(people.days, size=len(cards))
    payments = people.pay(rng, cards, people.waking_times(rng, cards, days))
    payments.loc[rng.random(len(cards)) < 0.012, "amount"] *= -1
    return payments


def trips(rng: np.random.Generator, people: Population) -> pd.DataFrame:
    cards, times, run = people.episodes(rng, every=90, payments=(4, 12), lasting=5)
    merchants = people.merchants_in(rng, ("restaurants", "transport", "clothing", "travel"), len(run))
    payments = people.pay(rng, cards, people.waking_times(rng, cards, times), merchants)
    return _abroad(rng, payments, run, chance=0.7).assign(online=False)


def splurges(rng: np.random.Generator, people: Population) -> pd.DataFrame:
    cards, times, run = people.episodes(rng, every=40, payments=(1, 3), lasting=4 * HOUR)
    payments = people.pay(rng, cards, times, people.merchants_in(rng, RESALEABLE, len(run)))
    payments["amount"] *= rng.lognormal(0.3, 0.4, len(run))
    return _on_new_devices(rng, _abroad(rng, payments, run, chance=0.06), run, chance=0.08)


def game_nights(rng: np.random.Generator, people: Population) -> pd.DataFrame:
    cards, times, run = people.episodes(rng, every=130, payments=(2, 6), lasting=60 * MINUTE)
    payments = people.pay(rng, cards, times, people.merchants_in(rng, ("digital",), len(run)))
    payments["amount"] *= 0.6
    return _on_new_devices(rng, _abroad(rng, payments, run, chance=0.15), run, chance=0.12)


def card_testing(rng: np.random.Generator, people: Population) -> pd.DataFrame:
    """A script tries a leaked number with tiny amounts."""
    cards, times, run = people.episodes(rng, every=1000, payments=(3, 9), lasting=20 * MINUTE)
    payments = people.pay(rng, cards, times, people.merchants_in(rng, ("digital",), len(run)))
    payments["amount"] = rng.lognormal(0.6, 0.7, len(run))
    return _on_new_devices(rng, _abroad(rng, payments, run, chance=0.6), run, chance=0.85)


def stolen_card(rng: np.random.Generator, people: Population) -> pd.DataFrame:
    """A thief goes from shop to shop until the card is blocked."""
    cards, times, run = people.episodes(rng, every=1000, payments=(3, 8), lasting=2 * HOUR)
    payments = people.pay(rng, cards, times, people.merchants_in(rng, ("electronics", "clothing"), len(run)))
    payments["amount"] *= rng.lognormal(0.6, 0.4, len(run))
    payments["distance"] = _by_run(rng.lognormal(3.6, 1, len(run)), run) * rng.lognormal(0, 0.1, len(run))
    return payments.assign(online=False)


def account_takeover(rng: np.random.Generator, people: Population) -> pd.DataFrame:
    """Somebody else signs in, and orders what sells on."""
    cards, times, run = people.episodes(rng, every=750, payments=(2, 5), lasting=8 * HOUR)
    payments = people.pay(rng, cards, times, people.merchants_in(rng, RESALEABLE, len(run)))
    payments["amount"] *= rng.lognormal(0.7, 0.4, len(run))
    payments = _on_new_devices(rng, _abroad(rng, payments, run, chance=0.45), run, chance=0.9)
    return payments.assign(online=True)


def compromised_merchant(rng: np.random.Generator, people: Population) -> pd.DataFrame:
    """A breached web shop is used for ten days or so to charge cards that look much as they always do."""
    cards, times, run = people.episodes(rng, every=650, payments=(1, 2), lasting=HOUR)
    breached = people.merchants_in(rng, ("clothing", "digital"), people.days // 10 + 2)
    payments = people.pay(rng, cards, times, breached[(times // 10).astype(np.int64)])
    payments["amount"] = rng.lognormal(4.3, 0.4, len(run))
    return _on_new_devices(rng, payments, run, chance=0.5).assign(online=True)


def night_orders(rng: np.random.Generator, people: Population) -> pd.DataFrame:
    """Malware orders medicines from the holder's own device, while the holder sleeps."""
    cards, times, run = people.episodes(rng, every=50, payments=(1, 1), lasting=0)
    night = np.floor(times) + rng.uniform(1, 5, len(run)) * HOUR
    payments = people.pay(rng, cards, night, people.merchants_in(rng, ("health",), len(run)))
    return payments.assign(amount=rng.lognormal(3.8, 0.3, len(run)), online=True)


GENUINE: tuple[Story, ...] = (everyday, trips, splurges, game_nights)
FRAUD: dict[str, Story] = {
    "card-testing": card_testing,
    "stolen-card": stolen_card,
    "account-takeover": account_takeover,
    "compromised-merchant": compromised_merchant,
}
RARE_FRAUD: dict[str, Story] = {"night-orders": night_orders}
"""Only where asked for. It has no twin: a model misses it only for never having heard of it."""


def _by_run(draws: np.ndarray, run: Ints) -> np.ndarray:
    """Of one draw per payment, keep one per run: a run happens in one place, on one device."""
    return draws[run]


def _some_runs(rng: np.random.Generator, run: Ints, chance: float) -> Bools:
    return _by_run(rng.random(len(run)) < chance, run)


def _abroad(rng: np.random.Generator, payments: pd.DataFrame, run: Ints, *, chance: float) -> pd.DataFrame:
    away = _some_runs(rng, run, chance)
    elsewhere = (payments["country"] + _by_run(rng.integers(1, len(COUNTRIES), len(run)), run)) % len(
        COUNTRIES
    )
    far = _by_run(rng.lognormal(6.8, 0.8, len(run)), run) + payments["distance"]
    return payments.assign(
        country=payments["country"].mask(away, elsewhere), distance=payments["distance"].mask(away, far)
    )


def _on_new_devices(
    rng: np.random.Generator, payments: pd.DataFrame, run: Ints, *, chance: float
) -> pd.DataFrame:
    first_seen = payments["time"].groupby(run).transform("min") - _by_run(rng.exponential(1, len(run)), run)
    new = _some_runs(rng, run, chance)
    return payments.assign(device=payments["device"].mask(new, first_seen))
