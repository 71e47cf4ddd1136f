"""How sure a prediction is, in bits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from .arrays import Floats
from .features import Rows

_FIELDS = ("probability", "entropy", "mutual_information")
_FARTHEST_SHIFT = 50
"""Of a logarithm: as good as endless, and no overflow."""


def entropy(probability: Tensor) -> Tensor:
    """The entropy of a yes-or-no outcome, in bits: 0 when sure, 1 at even odds."""
    # A floor under the logarithms, and not `torch.special.entr`, which takes one value at a time on a CPU.
    least = torch.finfo(probability.dtype).tiny
    of_yes = probability * probability.clamp(min=least).log()
    of_no = (1 - probability) * (1 - probability).clamp(min=least).log()
    return (of_yes + of_no).abs() / math.log(2)


@dataclass(frozen=True)
class Prediction:
    """What all members and passes say together. Each array is (rows,)."""

    probability: Floats
    """The mean of the passes' fraud probabilities."""
    entropy: Floats
    """The entropy of that mean."""
    mutual_information: Floats
    """How much the passes disagree: `entropy` less the mean of their own entropies."""

    @classmethod
    def of(cls, probability: Floats, mutual_information: Floats) -> Self:
        bits = entropy(torch.from_numpy(probability)).numpy()
        return cls(probability, bits, np.minimum(mutual_information, bits))

    @classmethod
    def join(cls, parts: Sequence["Prediction"]) -> Self:
        """The rows of `parts`, one after the other."""
        return cls(*(np.concatenate([np.empty(0), *(getattr(part, f) for part in parts)]) for f in _FIELDS))

    def __getitem__(self, rows: Rows) -> Self:
        return type(self)(*(getattr(self, name)[rows] for name in _FIELDS))

    def __setitem__(self, rows: Rows, other: Self) -> None:
        for name in _FIELDS:
            getattr(self, name)[rows] = getattr(other, name)


@dataclass(frozen=True)
class Estimate:
    """A guess at what all passes would say, made with less work, and its usual error. Each is (rows,)."""

    probability: Floats
    mutual_information: Floats
    odds_error: Floats
    """Of the logarithm of the odds."""
    information_error: Floats
    """Of the logarithm of the mutual information."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*np.hstack([np.empty((4, 0)), *(part.stacked for part in parts)]))

    @property
    def stacked(self) -> Floats:
        """(4, rows)"""
        return np.stack(list(vars(self).values()))

    @property
    def prediction(self) -> Prediction:
        return Prediction.of(self.probability, self.mutual_information)

    def shifted(self, errors: float) -> Prediction:
        """The prediction if the guess is too low by this many times its usual error.

        >>> guess = Estimate(*np.array([[0.2], [0.01], [math.log(2)], [math.log(3)]]))
        >>> guess.shifted(2).probability.round(6), guess.shifted(2).mutual_information.round(6)
        (array([0.5]), array([0.09]))
        """
        odds, information = (
            np.exp((errors * error).clip(-_FARTHEST_SHIFT, _FARTHEST_SHIFT))
            for error in (self.odds_error, self.information_error)
        )
        fraud = self.probability * odds
        return Prediction.of(fraud / (fraud + (1 - self.probability)), self.mutual_information * information)
