"""A batch of decisions, as columns."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..models.arrays import Bools, Floats, Ints, Texts
from ..models.fewshot.support import Resemblance
from ..models.uncertainty import Prediction
from .clock import rfc3339
from .transactions import Transactions

TIME = pa.timestamp("ms", "UTC")


@dataclass(frozen=True, kw_only=True)
class Decisions:
    """The model's decision on each of `transactions`."""

    transactions: Transactions
    prediction: Prediction
    reviewed: Bools
    review_chances: Floats
    declined: Bools  # the action, whether or not a review follows
    reasons: Texts
    resemblances: dict[int, Resemblance]  # by row
    passes: int
    model_version: str
    policy_version: str

    def __len__(self) -> int:
        return len(self.transactions)

    def table(self, decided_at: Ints, review_window: int) -> pa.Table:
        """The fields that every `Decision` message has, in their order."""
        rows = len(self)
        routes = np.select([self.reviewed, self.declined], [0, 1], 2)
        return pa.table(
            {
                "transaction_id": pa.array(self.transactions.ids, pa.string()),
                "card_id": pa.array(self.transactions.cards, pa.string()),
                "timestamp": pa.array(self.transactions.times, TIME),
                "route": pa.array(["review", "declined", "approved"]).take(routes),
                "action": pa.array(["approve", "decline"]).take(self.declined.astype(np.int8)),
                "reason": pa.array(self.reasons, pa.string()),
                "decided_by": pa.repeat("model", rows),
                "decided_at": pa.array(decided_at, TIME),
                "review_by": pa.array(decided_at + review_window, TIME, mask=~self.reviewed),
                "fraud_probability": self.prediction.probability,
                "entropy": self.prediction.entropy,
                "mutual_information": self.prediction.mutual_information,
                "passes": pa.repeat(self.passes, rows),
                "model_version": pa.repeat(self.model_version, rows),
                "policy_version": pa.repeat(self.policy_version, rows),
            }
        )


def spelled(times: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column of times as RFC 3339 text, with its nulls kept."""
    texts = rfc3339(times.cast(pa.int64()).fill_null(0).to_numpy())
    return pa.chunked_array([pa.array(texts, pa.string(), mask=times.is_null().to_numpy())])
