"""A batch of transactions and a batch of decisions, each as columns."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from ..arrays import Bools, Floats, Ints, Texts
from ..models.cascade.cascade import Sample
from ..models.data.features import Features, Rows
from ..models.ensemble.uncertainty import Prediction
from ..models.fewshot.support import Resemblance
from .profiles.packing import Keys

TIME = pa.timestamp("ms", "UTC")
NAMES = pa.list_(pa.field("element", pa.string()))
"""The Arrow type of a list of texts, as Parquet gives it back."""
ROUTE_NAMES = ("review", "declined", "approved")


@dataclass(frozen=True, kw_only=True)
class Transactions:
    """Transactions in the order they arrived. Every column has one element per transaction."""

    ids: Texts
    times: Ints  # event time; see `clock`
    amounts: Floats  # float64, in major units; negative for a refund
    currencies: Texts  # upper case
    cards: Texts
    merchants: Texts
    features: Features
    # These five are None where no row has a value, and else NaN or None in the rows that have none.
    billing_amounts: Floats | None = None  # what the sender converted the amount to
    billing_currencies: Texts | None = None  # of those; where not stated, the model's
    original_amounts: Floats | None = None  # of the payments that `currencies.convert` has converted
    original_currencies: Texts | None = None
    kept: Texts | None = None  # the features that the model does not read, as JSON; see `codecs.kept`

    @cached_property
    def known_keys(self) -> dict[tuple[str, ...], Keys]:
        """The cache of `entities.keys_of`."""
        return {}

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Rows) -> Self:
        columns = {column.name: getattr(self, column.name) for column in fields(self)}
        return type(self)(**{name: values[rows] for name, values in columns.items() if values is not None})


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
        """Each row's route, as an index into `ROUTE_NAMES`."""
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
