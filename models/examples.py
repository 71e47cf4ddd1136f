"""Labelled rows in time order, to learn from or to judge by."""

from dataclasses import dataclass
from typing import Self

from .arrays import Bools, Floats, Texts
from .features import Features, Rows


@dataclass(frozen=True)
class Examples:
    features: Features
    is_fraud: Bools
    weights: Floats
    """How many payments each row stands for; above zero."""
    fraud_types: Texts

    def __getitem__(self, rows: Rows) -> Self:
        return type(self)(
            self.features[rows], self.is_fraud[rows], self.weights[rows], self.fraud_types[rows]
        )
