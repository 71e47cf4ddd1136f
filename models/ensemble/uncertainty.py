"""Predictive entropy and mutual information, in bits, and their estimates from some of the passes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from torch import Tensor

from ...arrays import Floats
from ..data.features import Rows
from ..hardware import Array, clipped, library_of, local, on_host

_FIELDS = ("probability", "entropy", "mutual_information")
_FARTHEST_SHIFT = 50
"""The limit on a shift of a logarithm: as good as infinite, without overflow."""
_TINY, _LEAST = 1e-30, float(np.finfo(np.float32).tiny)


def entropy(probability: Array) -> Array:
    """The entropy of a yes-or-no outcome, in bits: 0 when sure, 1 at even odds."""
    # A floor under the logarithms, and not `torch.special.entr`, which takes one value at a time on a CPU.
    xp, rest = library_of(probability), 1 - probability
    bits: Array = abs(probability * xp.log2(probability + _LEAST) + rest * xp.log2(rest + _LEAST))
    return bits


@dataclass(frozen=True)
class Prediction:
    """The fraud probability and its uncertainty, over all members and passes. Each array is (rows,)."""

    probability: Floats
    """The mean of the passes' fraud probabilities."""
    entropy: Floats
    """The entropy of that mean."""
    mutual_information: Floats
    """How much the passes disagree: `entropy` less the mean of their own entropies."""

    @classmethod
    def of(cls, probability: Floats, mutual_information: Floats) -> Self:
        bits = entropy(probability)
        return cls(probability, bits, np.minimum(mutual_information, bits))

    @classmethod
    def join(cls, parts: Sequence["Prediction"]) -> Self:
        """The rows of `parts`, one after the other."""
        return cls(*(np.concatenate([np.empty(0), *(getattr(part, f) for part in parts)]) for f in _FIELDS))

    def __getitem__(self, rows: Rows) -> Self:
        return type(self)(self.probability[rows], self.entropy[rows], self.mutual_information[rows])

    def __setitem__(self, rows: Rows, other: Self) -> None:
        for name in _FIELDS:
            getattr(self, name)[rows] = getattr(other, name)


@dataclass(frozen=True)
class Estimate:
    """An approximate prediction, from the student or a few passes, with its usual error. Each is (rows,)."""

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

        >>> guess = Estimate(*np.array([[0.2], [0.01], [np.log(2)], [np.log(3)]]))
        >>> guess.shifted(2).probability.round(6), guess.shifted(2).mutual_information.round(6)
        (array([0.5]), array([0.09]))
        """
        shifts = errors * np.array([self.odds_error, self.information_error])
        odds, information = np.exp(clipped(shifts, -_FARTHEST_SHIFT, _FARTHEST_SHIFT))
        fraud = self.probability * odds
        return Prediction.of(fraud / (fraud + (1 - self.probability)), self.mutual_information * information)


@dataclass(frozen=True)
class RunningMoments:
    """Running sums over dropout passes, from which a prediction and its standard error are estimated.

    Every member has run as many passes as every other.
    """

    sums: Any
    """Over each member's passes, of probability p and entropy h: (members, rows) for p, h, p², ph and h²."""
    passes: int

    @classmethod
    def of(cls, votes: Tensor) -> Self:
        """From probabilities of fraud: (members, passes, rows).

        >>> import torch
        >>> split = RunningMoments.of(torch.tensor([[[0.0, 0.5]], [[1.0, 0.5]]])).estimate().prediction
        >>> split.entropy.tolist(), split.mutual_information.tolist()
        ([1.0, 1.0], [1.0, 0.0])
        """
        h, xp = entropy(p := local(votes)), library_of(p)
        return cls(xp.stack([p, h, p * p, p * h, h * h]).sum(2, dtype=xp.float64), p.shape[1])

    def __add__(self, more: Self) -> Self:
        return type(self)(self.sums + more.sums, self.passes + more.passes)

    def __getitem__(self, rows: Tensor) -> Self:
        return type(self)(self.sums[:, :, local(rows)], self.passes)

    def estimate(self, remaining: int = 0) -> Estimate:
        """Of the prediction once each member has run its `remaining` passes too.

        The passes are a sample, stratified by member and drawn without replacement. So only their spread
        within a member counts, and the error falls to nothing as they run out.
        """
        p, h, pp, ph, hh = self.sums / self.passes
        within = library_of(p).stack([p, h, pp - p * p, ph - p * h, hh - h * h]).sum(1) / len(p)
        fraud, own_entropy, of_fraud, of_both, of_entropy = on_host(within)
        information = np.maximum(entropy(fraud) - own_entropy, 0)

        # To first order, a pass adds slope × p - h to the mutual information.
        slope = np.log2(np.maximum(1 - fraud, _TINY) / np.maximum(fraud, _TINY))
        of_information = slope**2 * of_fraud + of_entropy - 2 * slope * of_both
        unseen = remaining / (self.passes + remaining) / (len(p) * max(self.passes - 1, 1))
        errors = np.sqrt(unseen * np.maximum([of_fraud, of_information], 0))
        errors /= np.maximum([fraud * (1 - fraud), information], _TINY)
        return Estimate(fraud, information, *errors)
