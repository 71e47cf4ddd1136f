"""Seeded streams of awkward payments, and the engine's way through them."""

from itertools import pairwise
from math import nan
from random import Random
from typing import NamedTuple

import numpy as np

from dubio.clock import DAY, HOUR, MINUTE, SECOND
from dubio.models.data.features import Features, Schema
from dubio.stream.batches import Transactions
from dubio.stream.profiles.engine import Profiles, apply
from dubio.stream.profiles.profile import Payments

DELAY = 2 * DAY
START = 20_000 * DAY
SCHEMA = Schema(("region", "latitude", "longitude"), ("device",))
CALM = 0, 1, SECOND, MINUTE, 10 * MINUTE, HOUR - 1, HOUR, HOUR, DAY, 7 * DAY
BUSY = 0, 1, SECOND, MINUTE, 5 * MINUTE, 10 * MINUTE, HOUR, 3 * HOUR


class Payment(NamedTuple):
    time: int
    amount: float = 1
    card_id: str | None = None
    merchant_id: str | None = None
    device: str | None = None
    region: float = nan
    latitude: float = nan
    longitude: float = nan
    priced: bool = True
    label: float = nan
    label_time: float = nan


def stream(seed, length, gaps=CALM, lateness=(0,)):
    choice, now, rows = Random(seed).choice, START, []
    for _ in range(length):
        now += choice(gaps)
        time = now - choice(lateness)
        rows.append(
            Payment(
                time,
                choice([0, 1.5, 20, 20, 999.25, -20]),
                choice(["a", "a", "b", "c", None]),
                choice(["x", "y", None]),
                choice(["phone", "phone", "Phone", " PHONE ", "tablet", "", None]),
                choice([0.0, -0.0, 7.5, nan]),
                *choice([(52.5, 13.25), (-34, 151.25), (40.75, -74), (0, 0), (0, 9), (95, 9), (nan, 9)]),
                priced=choice([True, True, True, False]),
                label=choice([0, 0, 1, nan]),
                label_time=time + choice([nan, -HOUR, 0, MINUTE, DELAY, DELAY + DAY, 20 * DAY]),
            )
        )
    return rows


def column(rows, name, dtype=float):
    return np.array([getattr(row, name) for row in rows], dtype)


def batch_of(rows):
    numeric = np.column_stack([column(rows, name, np.float32) for name in SCHEMA.numeric])
    return Transactions(
        ids=np.arange(len(rows)).astype(str).astype(object),
        times=column(rows, "time", np.int64),
        amounts=column(rows, "amount"),
        currencies=np.full(len(rows), None),
        cards=column(rows, "card_id", object),
        merchants=column(rows, "merchant_id", object),
        features=Features(SCHEMA, numeric, column(rows, "device", object)[:, None]),
    )


def payments_of(rows):
    return Payments(batch_of(rows), column(rows, "amount") >= 0, column(rows, "priced", bool))


def followed(statistics, batch, cuts, state, priced=None):
    """The features, (rows, statistics), of a batch that is cut at these rows. `state` follows it."""
    profiles, parts = Profiles(statistics, DELAY), []
    priced = np.ones(len(batch), bool) if priced is None else priced
    for start, end in pairwise([0, *cuts, len(batch)]):
        part = batch[start:end]
        columns, _, updates = profiles.measure(Payments(part, part.amounts >= 0, priced[start:end]), state)
        apply(updates, state)
        parts.append(np.column_stack([columns[one.name] for one in statistics]))
    return np.concatenate(parts)


def features_of(statistics, rows, cuts=()):
    """As a history gives them, with all its outcomes counted beforehand."""
    batch, labels = batch_of(rows), (column(rows, "label"), column(rows, "label_time"))
    state = Profiles(statistics, DELAY).count_outcomes(batch, *labels)
    return followed(statistics, batch, cuts, state, column(rows, "priced", bool))
