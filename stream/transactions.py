"""A batch of transactions, as columns."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

from ..models.arrays import Floats, Ints, Texts
from ..models.features import Features, Rows
from .packing import Keys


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

    @cached_property
    def card_keys(self) -> Keys:
        return Keys.of(self.cards)

    @cached_property
    def merchant_keys(self) -> Keys:
        return Keys.of(self.merchants)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Rows) -> Self:
        return type(self)(**{column.name: getattr(self, column.name)[rows] for column in fields(self)})
