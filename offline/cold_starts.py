"""Training rows as a scorer would see them if it had started without a backfill.

A model that has met only warm profiles takes the short history of every card for a sign of fraud.
"""

from dataclasses import replace

import numpy as np

from ..clock import DAY
from ..models.bundle import Contract
from ..models.data.features import Features
from ..stream.profiles.engine import profiles_of
from .examples import derive_period
from .history import History
from .period import Period

COLD_SHARE = 0.1
"""Of the training rows, at most."""
FIRST_WEEK = 7 * DAY


def with_cold_starts(
    inputs: Features, rows: History, period: Period, contract: Contract, seed: int
) -> Features:
    """The inputs of `rows`, of which some early ones forget the traffic before the period."""
    if not period.start or not profiles_of(contract).traffic:
        return inputs
    early = int(rows.transactions.times.searchsorted(rows.transactions.times[0] + FIRST_WEEK))
    cold = derive_period(Period(rows[:early], 0), contract, period.starting_state(contract))
    # The first hours differ most from warm ones, and so are drawn most often.
    ranks = np.random.default_rng(seed).random(early) * np.arange(early)
    chosen = ranks.argsort()[: int(COLD_SHARE * len(rows))]
    numeric = inputs.numeric.copy()
    numeric[chosen, len(contract.schema.numeric) :] = cold[chosen]
    return replace(inputs, numeric=numeric)
