"""Input validation and out-of-distribution detection: does a transaction look like the training data?

A ReLU network grows more confident far from its data, and imputation hides what a feed has lost. So a
broken feed cannot be left to the model's own uncertainty.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...arrays import Bools, Floats
from .encoding import quantiles, typical_size
from .features import Features

USUAL = 0.999
"""The share of training rows that defines what is usual."""

LEAST_EXCESS = 1.0
"""One value up to e times past its usual range is a large payment, not a broken feed."""


@dataclass(frozen=True)
class Completeness:
    """The missing-value check.

    It finds rows that lack a feature which training always had, or far more features than usual.
    """

    always_present: Bools  # (features,)
    most_missing: float

    @classmethod
    def fit(cls, features: Features) -> Self:
        missing = features.missing()
        usual = float(np.quantile(missing.sum(1), USUAL))
        # Far more than usual: a quarter of what even the sparsest usual rows still had.
        return cls(missing.sum(0) == 0, usual + (missing.shape[1] - usual) / 4)

    def incomplete(self, features: Features) -> Bools:
        missing = features.missing()
        verdict: Bools = missing[:, self.always_present].any(1) | (missing.sum(1) > self.most_missing)
        return verdict


@dataclass(frozen=True)
class Frequencies:
    """The rates of gaps, zeros, and new and repeated cards in training's latest rows.

    A broken feed raises them.
    """

    missing: Floats  # (features,)
    zero: Floats  # (numeric,)
    new_cards: float
    repeated_cards: float


@dataclass(frozen=True)
class Novelty:
    """The out-of-distribution check.

    It finds rows whose numbers lie far outside their usual ranges, on a scale like the logarithm's.
    """

    sizes: Floats  # (numeric,): the typical size of each feature
    lows: Floats  # (numeric,): the usual range, on that scale
    highs: Floats
    most_excess: float

    @classmethod
    def fit(cls, features: Features) -> Self:
        sizes = typical_size(features.numeric)
        lows, highs = np.arcsinh(quantiles(features.numeric, [1 - USUAL, USUAL]) / sizes)
        # Single features have heavy tails, so the bound is on the sum over them, as training saw it.
        chunks = np.array_split(features.numeric, len(features) // 2**14 + 1)
        excess = np.concatenate([cls(sizes, lows, highs, 0)._excess(chunk) for chunk in chunks])
        return cls(sizes, lows, highs, max(float(np.quantile(excess, USUAL)), LEAST_EXCESS))

    def unfamiliar(self, features: Features) -> Bools:
        return self._excess(features.numeric) > self.most_excess

    def excesses(self, numeric: Floats) -> Floats:
        """How far each value lies outside its usual range; NaN for a gap."""
        scaled = np.arcsinh(numeric / self.sizes)
        excesses: Floats = np.abs(scaled - scaled.clip(self.lows, self.highs))
        return excesses

    def _excess(self, numeric: Floats) -> Floats:
        excess: Floats = np.nansum(self.excesses(numeric), axis=1)
        return excess
