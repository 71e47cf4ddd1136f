"""A seeded history of card payments, with fraud of several kinds among them."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ..clock import DAY
from ..errors import InputError
from .devices import MANY_CARD_FRAUD, SHARING, address_names, device_names
from .population import CATEGORIES, COUNTRIES, Population
from .stories import FRAUD, GENUINE, RARE_FRAUD, Story

START = np.datetime64("2025-01-01", "ms")


def simulate(*, cards: int = 2000, days: int = 60, seed: int = 0, rare_fraud: bool = False) -> pd.DataFrame:
    """Payments in time order, about 1.5 per card and day, of which a little over 1% are fraud.

    The columns are a transaction message's fields, eight features, `is_fraud` and `fraud_type`. Only payments
    in a shop have a `distance_from_home` (km), and only those online an `ip`, a `device_id` and a
    `device_age` (days).

    >>> history = simulate(cards=200, days=20)
    >>> sorted(history["fraud_type"].dropna().unique())
    ['account-takeover', 'card-list', 'card-testing', 'compromised-merchant', 'stolen-card']
    """
    if cards < 1 or days < 1:
        raise InputError(f"The simulator needs at least one card and one day, not {cards} and {days}.")
    rng = np.random.default_rng(seed)
    people = Population.draw(rng, cards, days)
    of_cards = _told(rng, people, GENUINE, FRAUD | RARE_FRAUD if rare_fraud else FRAUD)
    # A generator of their own, so that the other payments do not depend on the stories of shared devices.
    rng = np.random.default_rng([seed, 1])
    payments = pd.concat([of_cards, _told(rng, people, SHARING, MANY_CARD_FRAUD)])
    # Ids are given after sorting, so that they say nothing of the story behind a payment.
    return _as_recorded(rng, people, payments.sort_values("time", kind="stable", ignore_index=True))


def _told(
    rng: np.random.Generator, people: Population, genuine: Sequence[Story], fraud: Mapping[str, Story]
) -> pd.DataFrame:
    """The stories' payments within the simulated days, and whether place or device was measured."""
    parts = [story(rng, people) for story in genuine]
    parts += [story(rng, people).assign(fraud_type=name) for name, story in fraud.items()]
    payments = pd.concat(parts)
    payments = payments[payments["time"] < people.days].sort_values("time")
    return payments.assign(measured=rng.random(len(payments)) < 0.95)


def _as_recorded(rng: np.random.Generator, people: Population, payments: pd.DataFrame) -> pd.DataFrame:
    """The payments as a bank sees them: named, rounded, and with gaps where nothing was measured."""
    online, amounts, measured = payments["online"], payments["amount"], payments["measured"]
    times = START + (payments["time"].to_numpy() * DAY).astype("timedelta64[ms]")
    return pd.DataFrame(
        {
            "transaction_id": [f"t-{row:07}" for row in range(len(payments))],
            "timestamp": pd.Series(times).dt.tz_localize("UTC"),
            "amount": np.sign(amounts) * amounts.abs().round(2).clip(lower=0.01),
            "currency": "EUR",
            "card_id": "c-" + payments["card"].astype(str),
            "merchant_id": "m-" + payments["merchant"].astype(str),
            "merchant_category": np.array(list(CATEGORIES))[people.categories[payments["merchant"]]],
            "channel": np.where(online, "online", "shop"),
            "country": np.array(COUNTRIES)[payments["country"]],
            "distance_from_home": payments["distance"].round(1).where(~online & measured),
            "device_age": (payments["time"] - payments["device"]).round(2).where(online & measured),
            "card_age": (payments["time"] - people.issued[payments["card"]]).round(),
            "device_id": device_names(rng, payments).where(online & measured),
            "ip": address_names(rng, people, payments).where(online),
            "is_fraud": payments["fraud_type"].notna().astype(np.int64),
            "fraud_type": payments["fraud_type"],
        }
    )
