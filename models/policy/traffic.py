"""A sample of scored payments: what a review budget is fitted to, and what drift is measured on."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from ...arrays import Bools, Floats
from ..data.features import Rows
from ..ensemble.uncertainty import Prediction

SAMPLE_ROWS = 20_000

_BANDS = [0.1, 0.25, 0.5, 0.75, 0.9, 0.97]
"""Quantiles of the scores; finer at the top, where the decisions are made."""


@dataclass(frozen=True)
class Traffic:
    """A sample of payments with their predictions and amounts."""

    probability: Floats
    entropy: Floats
    mutual_information: Floats
    amounts: Floats
    forced: Bools
    """Sent to review whatever the policy, as a sign of a broken feed."""

    @classmethod
    def of(cls, prediction: Prediction, amounts: Floats, forced: Bools) -> Self:
        return cls(prediction.probability, prediction.entropy, prediction.mutual_information, amounts, forced)

    @property
    def prediction(self) -> Prediction:
        return Prediction(self.probability, self.entropy, self.mutual_information)

    def __len__(self) -> int:
        return len(self.amounts)

    def __getitem__(self, rows: Rows) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    def followed_by(self, later: Self) -> Self:
        return type(self)(*(np.append(getattr(self, c.name), getattr(later, c.name)) for c in fields(self)))


def drift(usual: Floats, recent: Floats) -> float:
    """The population stability index of two samples of scores: 0 if alike, and above 0.25 a large shift."""
    edges = np.unique(np.quantile(usual, _BANDS))
    # Half a row in each band keeps an empty one finite.
    counts = (np.bincount(edges.searchsorted(s), minlength=len(edges) + 1) + 0.5 for s in (usual, recent))
    expected, found = (count / count.sum() for count in counts)
    return float(((found - expected) * np.log(found / expected)).sum())
