"""Derived features: the payment's own, and its profiles'. Training and all scoring get them here."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...arrays import FLOAT32_MAX, Bools, Floats, Ints
from ...clock import DAY, HOUR, SECOND
from ...models.bundle import PAYMENT_FEATURES, Contract
from ...models.data.features import Features, OptionalGroup, Schema
from ...models.data.profiles import Source
from ..batches import Transactions
from ..currencies import foreign
from .engine import Updates, profiles_of
from .outcomes import SILENCE
from .profile import Payments, State

FARTHEST_AHEAD = DAY
"""A transaction may be dated this long after it was sent: enough for any time zone passed off as UTC."""
PROFILES = "profiles"
"""What a decision names in `degraded` if some of its profiles were unknown."""
HIDDEN_SHARES = 0.5, 0.05, 0.03, 0.05
"""Of the training rows, those without outcomes, any profile, the latest outcomes, and the shared ones."""


class Derived(NamedTuple):
    """A batch's derived features, and what it adds to the profiles."""

    features: Floats  # (rows, contract.derived), float32
    unknown: Bools
    """Some of the row's profiles cannot be known at present, which differs from their being empty."""
    updates: Updates
    counters: dict[str, Floats]
    """Those of `contract.counters`, as float32 too."""


def derive(
    batch: Transactions, sent_at: Ints, state: State | None, contract: Contract, unpriced: Bools | None = None
) -> Derived:
    """Profiles remember an `unpriced` payment without its amount, and likewise one in an unknown currency.

    Without a `state`, all profiles are unknown.
    """
    day, time_of_day = np.divmod(batch.times, DAY)
    weekday = (day + 3) % 7  # Monday is 0, and 1970 began on a Thursday
    columns = dict(zip(PAYMENT_FEATURES, (batch.amounts, time_of_day / HOUR, weekday), strict=True))
    unknown, updates = np.zeros(len(batch), bool), Updates()
    if state is None:
        columns |= dict.fromkeys((one.name for one in contract.kept), np.full(len(batch), np.nan))
        unknown[:] = bool(contract.kept)
    elif profiles := profiles_of(contract):
        # One payment from the far future would push all the others out of a profile's memory.
        counted = (batch.amounts >= 0) & ~future_dated(batch, sent_at)
        priced = ~foreign(batch, contract) if unpriced is None else ~(foreign(batch, contract) | unpriced)
        measured, unknown, updates = profiles.measure(Payments(batch, counted, priced), state)
        columns |= measured
    features = np.array([columns[name] for name in contract.derived], float).T
    counters = {one.name: columns[one.name].astype(np.float32) for one in contract.counters}
    features = features.clip(-FLOAT32_MAX, FLOAT32_MAX).astype(np.float32, order="C")
    return Derived(features, unknown, updates, counters)


def future_dated(batch: Transactions, sent_at: Ints) -> Bools:
    return batch.times > sent_at + FARTHEST_AHEAD


def model_inputs(batch: Transactions, derived: Floats, contract: Contract) -> Features:
    """The transactions' own features with the derived ones, as the model reads them."""
    categorical = batch.features.categorical
    if contract.roles.keys:
        categorical = np.where(are_keys(contract), np.array(None), categorical)
    return Features(
        _input_schema(contract), np.concatenate([batch.features.numeric, derived], 1), categorical
    )


def narrowed(inputs: Features, contract: Contract) -> Features:
    """The inputs of a model with this contract, from those of one whose contract is `extended`."""
    schema = _input_schema(contract)
    return Features(schema, inputs.numeric[:, : len(schema.numeric)], inputs.categorical)


def are_keys(contract: Contract) -> Bools:
    """Which of the categorical features only name an entity."""
    return np.array([name in contract.roles.keys for name in contract.schema.categorical], bool)


@lru_cache(16)
def _input_schema(contract: Contract) -> Schema:
    """Profiles are unknown without Redis, outcomes without labels, and the latest ones once labels stop."""
    first = len(contract.schema.numeric)
    declared = contract.profiled if contract.statistics else ()
    places = {first + contract.derived.index(one.name): one for one in declared}
    outcomes = tuple(place for place, one in places.items() if one.source is Source.OUTCOMES)
    latest = tuple(place for place in outcomes if places[place].seconds * SECOND <= SILENCE * DAY)
    shared = tuple(place for place in outcomes if places[place].is_shared)
    groups = zip((outcomes, tuple(places), latest, shared), HIDDEN_SHARES, strict=True)
    optional = tuple(OptionalGroup(columns, share) for columns, share in groups if columns)
    return Schema(contract.schema.numeric + contract.derived, contract.schema.categorical, optional)


def feed(batch: Transactions, contract: Contract) -> Features:
    """All that the payment system sends and the model relies on, for the checks on a broken feed.

    Derived features are left out: a new card, or a busy one, is no fault of the feed.
    """
    ids = [batch.cards] * bool(contract.roles.card) + [batch.merchants] * bool(contract.roles.merchant)
    return Features(
        feed_schema(contract),
        np.concatenate([batch.features.numeric, batch.amounts[:, None]], 1, dtype=np.float32),
        np.concatenate([batch.features.categorical, *(column[:, None] for column in ids)], 1),
    )


@lru_cache(16)
def feed_schema(contract: Contract) -> Schema:
    ids = ["card_id"] * bool(contract.roles.card) + ["merchant_id"] * bool(contract.roles.merchant)
    return Schema((*contract.schema.numeric, "amount"), (*contract.schema.categorical, *ids))
