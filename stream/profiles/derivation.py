"""Derived features: time, card velocity and merchant risk. Training and all scoring compute them here."""

from dataclasses import dataclass, field

import numpy as np

from ...arrays import FLOAT32_MAX, Bools, Floats, Ints
from ...clock import DAY, HOUR
from ...models.bundle import Contract
from ...models.data.features import Features, Schema
from ...models.data.roles import Roles
from ..batches import Transactions
from ..currencies import foreign
from .card_velocity import CARD_FEATURES, card_features
from .merchant_risk import MERCHANT_FEATURES, merchant_features

PAYMENT_FEATURES = ("amount", "hour_of_day", "day_of_week")

FARTHEST_AHEAD = DAY
"""A transaction may be dated this long after it was sent: enough for any time zone passed off as UTC."""


@dataclass(frozen=True)
class State:
    """The packed profiles of cards and merchants: all of them, or those of one batch."""

    cards: dict[str, bytes] = field(default_factory=dict)
    merchants: dict[str, bytes] = field(default_factory=dict)


def derivable(roles: Roles) -> tuple[str, ...]:
    """The features that can be derived from a history with these columns."""
    cards = CARD_FEATURES if roles.card else ()
    return PAYMENT_FEATURES + cards + (MERCHANT_FEATURES if roles.merchant else ())


def derive(
    batch: Transactions, sent_at: Ints, state: State, contract: Contract, unpriced: Bools | None = None
) -> tuple[Floats, dict[str, bytes]]:
    """The features `contract.derived` as float32 (rows, features), and the new state of the cards.

    A card remembers an `unpriced` payment without its amount, and likewise one in an unknown currency.
    """
    day, time_of_day = np.divmod(batch.times, DAY)
    weekday = (day + 3) % 7  # Monday is 0, and 1970 began on a Thursday
    columns = dict(zip(PAYMENT_FEATURES, (batch.amounts, time_of_day / HOUR, weekday), strict=True))
    cards: dict[str, bytes] = {}
    if contract.roles.card:
        # One payment from the far future would push all the others out of its card's memory.
        spending = (batch.amounts >= 0) & ~future_dated(batch, sent_at)
        unconverted = foreign(batch, contract)
        unpriced = unconverted if unpriced is None else unpriced | unconverted
        values, cards = card_features(batch, spending, state.cards, unpriced)
        columns |= zip(CARD_FEATURES, values.T, strict=True)
    if contract.roles.merchant:
        values = merchant_features(batch, state.merchants, contract.label_delay)
        columns |= zip(MERCHANT_FEATURES, values.T, strict=True)
    derived = np.column_stack([columns[name] for name in contract.derived])
    return derived.clip(-FLOAT32_MAX, FLOAT32_MAX).astype(np.float32), cards


def future_dated(batch: Transactions, sent_at: Ints) -> Bools:
    return batch.times > sent_at + FARTHEST_AHEAD


def model_inputs(batch: Transactions, derived: Floats, contract: Contract) -> Features:
    """The transactions' own features with the derived ones, as the model reads them."""
    schema = Schema(contract.schema.numeric + contract.derived, contract.schema.categorical)
    return Features(schema, np.hstack([batch.features.numeric, derived]), batch.features.categorical)


def feed(batch: Transactions, contract: Contract) -> Features:
    """All that the payment system sends and the model relies on, for the checks on a broken feed.

    Derived features are left out: a new card, or a busy one, is no fault of the feed.
    """
    ids = [batch.cards] * bool(contract.roles.card) + [batch.merchants] * bool(contract.roles.merchant)
    return Features(
        feed_schema(contract),
        np.column_stack([batch.features.numeric, batch.amounts.astype(np.float32)]),
        np.column_stack([batch.features.categorical, *ids]),
    )


def feed_schema(contract: Contract) -> Schema:
    ids = ["card_id"] * bool(contract.roles.card) + ["merchant_id"] * bool(contract.roles.merchant)
    return Schema((*contract.schema.numeric, "amount"), (*contract.schema.categorical, *ids))
