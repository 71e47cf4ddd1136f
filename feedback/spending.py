"""Holding a review budget on live traffic, from the decisions already made."""

import pandas as pd

from ..models.budget import within_budget
from ..models.bundle import Bundle
from ..models.policy import Policy
from ..models.traffic import Traffic
from ..models.uncertainty import Prediction
from ..stream.decider import FORCED_REASONS, RESEMBLES_FRAUD
from .ledger import Ledger

REVIEWS_IN_WINDOW = 200
"""A budget is fitted to as much traffic as it gives this many reviews: enough for an error of about 7%."""
LONGEST_WINDOW = 500_000
WINDOWS_TO_REPAY = 2
"""Quicker, and the threshold would chase noise: reviews are worth most when it holds still."""
MOST_OWED = WINDOWS_TO_REPAY * REVIEWS_IN_WINDOW
"""More is forgiven, or a feed that was broken for a day would starve the reviews for months."""


class Spending:
    """Fits the threshold to the latest traffic, and makes up for reviews beyond the budget."""

    def __init__(self, wanted: Policy, ledger: Ledger) -> None:
        self._wanted, self._ledger = wanted, ledger
        self._policy, self._version, self._counted = wanted, "", 0
        self._owed, self._decided = 0.0, 0

    def policy_for(self, champion: Bundle) -> Policy:
        if (budget := self._wanted.budget) is None:
            return self._wanted
        window = int(min(REVIEWS_IN_WINDOW / (budget or 1), LONGEST_WINDOW))
        entries = self._ledger.scored.mark.entries
        if champion.version == self._version and entries - self._counted < window / 40:
            return self._policy  # a threshold that moved with every batch would only be harder to explain

        recent = self._ledger.latest_decisions(window)
        new = recent[recent.entry >= self._counted]
        routes = new.route.mask(new.reason == RESEMBLES_FRAUD)  # those have a share of their own
        # An idle hour cannot be spent later, so what is owed never falls below nothing.
        self._owed = min(max(self._owed + (routes == "review").sum() - budget * len(routes), 0), MOST_OWED)
        self._version, self._counted = champion.version, entries
        self._decided += len(routes)
        # An early excess is a large part of all that was spent, so it is made up for sooner.
        repaid_over = min(max(self._decided, 1), WINDOWS_TO_REPAY * window)

        own = traffic_of(champion, recent)
        # Until a model has scored enough traffic, its held-out rows make up the number.
        traffic = (
            champion.usual.followed_by(own)[-max(len(own), window // 4) :] if len(own) else champion.usual
        )
        self._policy = within_budget(self._wanted, traffic, self._owed / repaid_over)
        return self._policy


def traffic_of(bundle: Bundle, decisions: pd.DataFrame) -> Traffic:
    """Those of a ledger's decisions that this model made."""
    own = decisions[decisions.model_version == bundle.version]
    scores = Prediction(
        *(own[name].to_numpy() for name in ("fraud_probability", "entropy", "mutual_information"))
    )
    return Traffic.of(scores, own.amount.to_numpy(), own.reason.isin(FORCED_REASONS).to_numpy())
