"""How sure a prediction is, in bits."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from .arrays import Floats


def entropy(probability: Tensor) -> Tensor:
    """The entropy of a yes-or-no outcome, in bits: 0 when sure, 1 at even odds."""
    return (torch.special.entr(probability) + torch.special.entr(1 - probability)) / math.log(2)  # type: ignore[no-any-return]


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
    def from_passes(cls, tiles: Iterable[Tensor]) -> Self:
        """Summarise fraud probabilities that come as tiles of (some passes, rows), holding one at a time.

        >>> split = Prediction.from_passes([torch.tensor([[0.0, 0.5]]), torch.tensor([[1.0, 0.5]])])
        >>> split.entropy.tolist(), split.mutual_information.tolist()
        ([1.0, 1.0], [1.0, 0.0])
        """
        sums, passes = torch.zeros((), dtype=torch.float64), 0
        for tile in tiles:
            sums = sums + torch.stack([tile.sum(0), entropy(tile).sum(0)]).double()
            passes += len(tile)
        mean, mean_entropy = sums.cpu() / passes
        total = entropy(mean)
        return cls(mean.numpy(), total.numpy(), (total - mean_entropy).clamp(min=0).numpy())

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of `parts`, one after the other."""
        columns = ("probability", "entropy", "mutual_information")
        return cls(*(np.concatenate([np.empty(0), *(getattr(part, c) for part in parts)]) for c in columns))
