"""Payments whose frauds only the merchant gives away, and a model that reads the federation's sums."""

import numpy as np
import pandas as pd

from dubio.clock import DAY
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.retraining.registry import Registry
from dubio.models.data.profiles import MERCHANT
from dubio.models.federated.sharing import Sharing
from dubio.offline.reading import read_history
from tests.feedback.ledgers import backfill

START, DELAY = pd.Timestamp("2025-01-01", tz="UTC"), DAY
FIRST_DAY = START.value // 10**6 // DAY
SHARING = Sharing((MERCHANT,))


def payments(days, a_day, seed, merchants=100, breaches=0):
    """A breach makes fraud of all payments at a merchant for 8 days."""
    rng, rows = np.random.default_rng(seed), days * a_day
    when, merchant = np.sort(rng.uniform(0, days, rows)), rng.integers(merchants, size=rows)
    is_fraud = np.zeros(rows, bool)
    for breached, start in zip(rng.permutation(merchants), np.linspace(0, days - 4, breaches), strict=False):
        is_fraud |= (merchant == breached) & (when > start) & (when < start + 8)
    return pd.DataFrame(
        {
            "transaction_id": [f"t{seed}-{n}" for n in range(rows)],
            "timestamp": (START + pd.to_timedelta(when, "D")).floor("s"),
            "amount": rng.lognormal(3, 0.5, rows).round(2),
            "currency": "EUR",
            "card_id": [f"c{seed}-{n}" for n in rng.integers(a_day, size=rows)],
            "merchant_id": [f"m{n}" for n in merchant],
            "is_fraud": is_fraud,
        }
    )


def with_frauds_at(merchant, table, count):
    """On each day, the first so many payments."""
    first = table.groupby(table.timestamp.dt.date).cumcount() < count
    return table.assign(merchant_id=table.merchant_id.mask(first, merchant), is_fraud=table.is_fraud | first)


def open_bank(settings, bundle, table):
    Registry(settings.registry).adopt(bundle, "Its first.")
    backfill(Ledger(settings.ledger), read_history([table]), bundle)
    return settings
