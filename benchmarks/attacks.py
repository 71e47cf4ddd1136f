"""Attacks of several kinds, to be hidden among the simulator's payments."""

import numpy as np
import pandas as pd


def attack(kind, payments, start, seed, count=300):
    """From `start` on, made of ordinary online payments by other cards, so that a model sees little wrong."""
    rng = np.random.default_rng([seed, 7])
    genuine = payments[(payments.is_fraud == 0) & payments.ip.notna() & (payments.amount > 0)]
    rows = genuine.sample(count, random_state=rng).assign(
        transaction_id=[f"attack-{row:04}" for row in range(count)], is_fraud=1, fraud_type=kind
    )
    minutes_apart, changes = KINDS[kind](rng, genuine, count)
    gaps = pd.to_timedelta(rng.exponential(minutes_apart * 60_000, count).cumsum().round(), "ms")
    return rows.assign(timestamp=(start + gaps).as_unit("ms"), **changes)


def one_address(rng, genuine, count):
    return 1, {"ip": "203.0.113.7", "amount": rng.uniform(5, 40, count).round(2)}


def new_address_each_hour(rng, genuine, count):
    """Its first 20 payments come from one address, which is never used again after the hundredth."""
    return 0.6, {"ip": [f"203.0.113.{row // 100}" for row in range(count)]}


def rotating_addresses(rng, genuine, count):
    """Each card test has an address and a device of its own."""
    return 1, {
        "ip": [f"2001:db8::{row:x}" for row in range(count)],
        "device_id": [f"bot-{row}" for row in range(count)],
        "merchant_id": rng.choice(genuine.merchant_id),
        "amount": rng.uniform(1, 8, count).round(2),
    }


def one_device(rng, genuine, count):
    return 4, {"ip": [f"2001:db8::{row:x}" for row in range(count)], "device_id": "emulator"}


def slow_pattern(rng, genuine, count):
    """Orders of about one size at two shops, from one country, too slowly for any counter."""
    return 20, {
        "merchant_id": rng.choice(rng.choice(genuine.merchant_id.unique(), 2, replace=False), count),
        "country": rng.choice(genuine.country.unique()),
        "amount": rng.lognormal(np.log(60), 0.15, count).round(2),
    }


KINDS = {
    one.__name__.replace("_", " "): one
    for one in (one_address, new_address_each_hour, rotating_addresses, one_device, slow_pattern)
}
