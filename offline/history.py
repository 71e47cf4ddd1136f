"""Past transactions with what is known of their outcome."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..arrays import Bools, Floats, Ints, Texts
from ..models.bundle import Contract
from ..models.data.features import Rows
from ..models.data.roles import Roles
from ..stream.batches import Transactions
from ..stream.currencies import Rates, convert
from ..stream.redaction.tokens import Tokens

IGNORED = "it is named in --ignore"
_COLUMNS = "labels", "label_times", "fraud_types", "places"


@dataclass(frozen=True, kw_only=True)
class History:
    """Historical transactions with their labels, in time order.

    Those of the same time keep the order of their files.
    """

    transactions: Transactions
    labels: Floats  # 1 for fraud, 0 for genuine, NaN where not known
    label_times: Floats  # when each label became known, float64 milliseconds; NaN where not stated
    fraud_types: Texts
    places: Ints  # each row's place in its files, counted from 0
    roles: Roles
    left_out: Mapping[str, str] = field(default_factory=dict)  # why each column of `roles.ignore` is there
    tokens: Tokens | None = None  # if some categories are tokens
    card_numbers: Mapping[str, str] = field(default_factory=dict, repr=False)  # by token, as written
    rates: Rates = field(default_factory=Rates, repr=False)

    @property
    def stated_currencies(self) -> list[str]:
        """Those that the amounts are billed in, if any row says, and else those that they were paid in."""
        for column in (self.transactions.billing_currencies, self.transactions.currencies):
            if column is not None and (codes := set(column.tolist()) - {None}):
                return sorted(codes)
        return []

    def converted(self, contract: Contract) -> Self:
        """With the amounts in the model's currency, as far as billing amounts and rates allow."""
        return replace(
            self,
            transactions=convert(self.transactions, contract, self.rates),
            roles=replace(self.roles, filled=contract.roles.filled),
        )

    @property
    def gaps_in_label_times(self) -> Bools:
        """The rows without a label time, in a history that has some: usually the genuine ones."""
        unstated = np.isnan(self.label_times)
        return np.logical_and(unstated, ~unstated.all())

    def known_at(self, time: int) -> Self:
        """Without the labels that came later. Where silence counts as genuine, so do their payments."""
        late, until_then = self.label_times > time, 0 if self.gaps_in_label_times.any() else np.nan
        return replace(
            self,
            labels=np.where(late, until_then, self.labels),
            label_times=np.where(late, np.nan, self.label_times),
            fraud_types=np.where(late, np.array(None), self.fraud_types),
        )

    def __len__(self) -> int:
        return len(self.transactions)

    def __getitem__(self, rows: Rows) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in ("transactions", *_COLUMNS)})

    def followed_by(self, later: Self) -> Self:
        """Both must have been read, and converted, for the same contract."""
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(later, name)]) for name in _COLUMNS
        }
        return replace(later, transactions=self.transactions.followed_by(later.transactions), **columns)
