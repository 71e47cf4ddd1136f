"""A batch of decisions, as columns."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..models.arrays import Bools, Floats, Ints, Texts
from ..models.cascade import Sample
from ..models.fewshot.support import Resemblance
from ..models.uncertainty import Prediction
from .transactions import Transactions

TIME = pa.timestamp("ms", "UTC")
NAMES = pa.list_(pa.field("element", pa.string()))
"""As Parquet gives a list of texts back."""
ROUTE_NAMES = ("review", "declined", "approved")


@dataclass(frozen=True, kw_only=True)
class Decisions:
    """The model's decision on each of `transactions`."""

    transactions: Transactions
    prediction: Prediction
    reviewed: Bools
    review_chances: Floats
    declined: Bools  # the action, whether or not a review follows
    reasons: Texts
    degraded: Texts  # lists of the inputs that could not be trusted; None where all could
    resemblances: dict[int, Resemblance]  # by row
    passes: Ints
    sample: Sample
    model_version: str
    policy_versions: Texts

    def __len__(self) -> int:
        return len(self.transactions)

    @property
    def routes(self) -> Ints:
        """Places in `ROUTE_NAMES`."""
        return np.where(self.reviewed, 0, 2 - self.declined)

    def table(self, decided_at: Ints, review_window: int) -> pa.Table:
        """The fields that every `Decision` message has, in their order."""
        rows = len(self)
        return pa.table(
            {
                "transaction_id": pa.array(self.transactions.ids, pa.string()),
                "card_id": pa.array(self.transactions.cards, pa.string()),
                "timestamp": pa.array(self.transactions.times, TIME),
                "route": pa.array(ROUTE_NAMES).take(self.routes),
                "action": pa.array(["approve", "decline"]).take(self.declined.astype(np.int8)),
                "reason": pa.array(self.reasons, pa.string()),
                "decided_by": pa.repeat("model", rows),
                "decided_at": pa.array(decided_at, TIME),
                "review_by": pa.array(decided_at + review_window, TIME, mask=~self.reviewed),
                "fraud_probability": self.prediction.probability,
                "entropy": self.prediction.entropy,
                "mutual_information": self.prediction.mutual_information,
                "passes": self.passes,
                "model_version": pa.repeat(self.model_version, rows),
                "policy_version": pa.array(self.policy_versions, pa.string()),
                "degraded": pa.array(self.degraded, NAMES),
            }
        )
