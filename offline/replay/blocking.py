"""The list of fraud cards between a replay's steps.

Live, a label lists its card within seconds. A replay's loop acts as seldom as once a day, so the labels that
come in between are added here, and a batch ends before any payment that one of them could decline.
"""

import numpy as np
import pandas as pd

from ...arrays import Floats, Ints
from ...models.data.profiles import CARD
from ...stream.batches import Transactions
from ...stream.profiles.entities import keys_of
from ...stream.profiles.packing import Keys
from ...stream.rules.lists import Members
from .outcomes import PaymentOutcomes


class Blocking:
    """The `members` of the list, as the feedback service would have them before each batch."""

    def __init__(self, transactions: Transactions, outcomes: PaymentOutcomes, duration: int) -> None:
        self._times, self._cards = transactions.times, keys_of(transactions, CARD)
        self._outcomes, self._duration = outcomes, duration
        self._suspects = np.flatnonzero(outcomes.may_be_accused & (self._cards.places >= 0))
        self._heard_until = 0
        self.members = Members()

    def restart(self, fraud_cards: pd.DataFrame, now: int) -> None:
        """From `Loop.fraud_cards`, which has heard of all labels up to `now`."""
        self.members = Members().plus(fraud_cards.card_id.tolist(), fraud_cards.until.to_numpy())
        self._heard_until = now

    def advance(self, start: int, end: int) -> int:
        """Add the labels that have come by row `start`, and say up to which row the list then holds."""
        now, rows = int(self._times[start]), self._suspects[: self._suspects.searchsorted(end)]
        known_at = self._outcomes.accused_at(rows)
        is_new = (rows < start) & (self._heard_until <= known_at) & (known_at <= now)
        if is_new.any():
            order = known_at[is_new].argsort()
            cards = [self._cards.names[place] for place in self._cards.places[rows[is_new][order]]]
            self.members = self.members.plus(cards, known_at[is_new][order] + self._duration)
        self._heard_until = now
        soonest = np.where(rows < start, known_at, self._outcomes.soonest_accused_at(rows))
        return self._first_affected(rows[soonest >= now], soonest[soonest >= now], start, end)

    def _first_affected(self, rows: Ints, soonest: Floats, start: int, end: int) -> int:
        """The first payment, on a card that is not listed, to follow a label that these rows may get."""
        by_card = np.full(len(self._cards.names) + 1, np.inf)
        np.minimum.at(by_card, self._cards.places[rows], soonest)
        later = start + np.flatnonzero(self._times[start:end] > by_card[self._cards.places[start:end]])
        for row in later.tolist():
            card = Keys([self._cards.names[self._cards.places[row]]], np.zeros(1, np.int64))
            if not self.members.look_up(card, self._times[row : row + 1])[0]:
                return int(row)
        return end
